// The enrollment and lockout status of a speaker.

import { createBadge } from "./components.js";
import { createTime, formatRemainingSeconds } from "./format.js";

export const createStatusBadges = (speaker) => [
  speaker.status === "enrolled"
    ? createBadge("Enrolled", "accept")
    : createBadge(`Needs ${formatRemainingSeconds(speaker.remaining_speech_seconds)}`, "undecided"),
  speaker.locked_until ? [" ", createBadge("Locked", "reject")] : null,
];

/** Null unless `speaker` is locked. */
export const describeLock = (speaker) =>
  speaker.locked_until
    ? ["Locked until ", createTime(speaker.locked_until), ", after too many failed attempts."]
    : null;
