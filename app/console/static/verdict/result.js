// Displays a verification, an identification or an audit entry.

import { createDescriptionList, createSpeakerLink } from "../ui/components.js";
import { h, isolateText } from "../ui/dom.js";
import {
  formatCode,
  formatCount,
  formatDecibels,
  formatKilohertz,
  formatPercent,
  formatScore,
  formatSeconds,
} from "../ui/format.js";
import { createIcon } from "../ui/icons.js";
import { createTable } from "../ui/tables.js";
import { createScoreScale } from "./scale.js";
import { createTimelineChart } from "./timeline.js";

export const VERDICT_LABELS = { accept: "Accepted", reject: "Rejected", undecided: "Undecided" };
const STAGE_LABELS = { gmm: "Gaussian mixtures", network: "Neural network" };

function describeVerdict(result) {
  const speaker = isolateText(result.speaker_id) ?? "the claimed speaker";
  const isSearch = result.candidates || result.kind === "search";
  if (result.verdict === "accept") return ["The voice matches ", speaker, "."];
  if (result.verdict === "reject") {
    return isSearch ? "The voice matches none of the speakers searched." : ["The voice does not match ", speaker, "."];
  }
  // In a search, these two reasons override an accept of the best candidate.
  const match = isSearch && isolateText(result.speaker_id ?? result.candidates?.[0]?.speaker_id);
  if (match && result.reason === "replayed_audio") {
    return [
      "The voice is closest to ",
      match,
      ", but this audio has already been used to identify, verify or enroll them. ",
      "A recording counts only once: make a new one.",
    ];
  }
  if (match && result.reason === "speaker_locked") {
    return ["The voice is closest to ", match, ", who is locked after too many failed attempts. Wait, or unlock them."];
  }
  return [formatCode(result.reason), !isSearch && [", for ", speaker], ". ", result.detail];
}

export const createVerdictBanner = (result) =>
  h(
    "div",
    { class: `verdict-banner ${result.verdict}` },
    createIcon(result.verdict),
    h("div", {}, h("h2", {}, VERDICT_LABELS[result.verdict]), h("p", {}, describeVerdict(result))),
  );

const CANDIDATE_COLUMNS = {
  Candidate: (candidate) => createSpeakerLink(candidate.speaker_id),
  Score: (candidate) => formatScore(candidate.score),
};

/** Displays the evidence fields that are present in `result`, which depend on the key. */
export const createEvidence = (result, extraFields = {}) => [
  typeof result.score === "number" && createScoreScale(result.score, result.thresholds),
  result.timeline && createTimelineChart(result.timeline),
  result.candidates?.length > 0 && createTable("Candidates", CANDIDATE_COLUMNS, result.candidates),
  createDescriptionList({
    "Decided by": STAGE_LABELS[result.stage] ?? result.stage,
    Searched: result.candidates && formatCount(result.searched, "speaker"),
    Speech: formatSeconds(result.speech_seconds),
    ...(result.speech_seconds > 0 && {
      "Signal to noise": formatDecibels(result.quality.snr_db),
      Bandwidth: formatKilohertz(result.quality.bandwidth_hz),
      Clipped: result.quality.clipped_fraction > 0 && formatPercent(result.quality.clipped_fraction),
    }),
    "Attempts left": result.attempts_remaining === 0 ? "None: locked" : result.attempts_remaining,
    Reference: isolateText(result.reference),
    ...extraFields,
  }),
];
