// The page of one speaker: details, enrollments and actions.

import { deleteEnrollment, eraseSpeaker, getSpeaker, listEnrollments, unlockSpeaker } from "../api.js";
import { hasRole, session } from "../session.js";
import {
  createCard,
  createDescriptionList,
  createErrorMessage,
  createLinkButton,
  createPage,
  createRow,
  createStatusMessage,
} from "../ui/components.js";
import { createCopyField } from "../ui/copy-field.js";
import { confirmAction } from "../ui/dialogs.js";
import { h, isolateText, setChildren } from "../ui/dom.js";
import { createTime, formatCode, formatDecibels, formatKilohertz, formatSeconds } from "../ui/format.js";
import { createActionButton } from "../ui/forms.js";
import { createStatusBadges, describeLock } from "../ui/speaker-status.js";
import { createPagedTable } from "../ui/tables.js";

const DANGER = { class: "button danger" };

export function createSpeakerView(id, listHash, pageSignal) {
  const [error, status] = [createErrorMessage(), createStatusMessage()];
  const body = h("div", { class: "stack" });
  const details = h("div", { class: "stack" });

  async function loadSpeaker() {
    const speaker = await getSpeaker(id);
    setChildren(details, createSpeakerDetails(speaker));
    return speaker;
  }

  async function clearLockout() {
    status.setMessage();
    await unlockSpeaker(id);
    status.setMessage("Unlocked. The failed attempts are forgotten.");
    await loadSpeaker();
  }

  async function confirmErasure() {
    const description =
      "The voiceprint, the recordings and the metadata are deleted for good. Audit entries stay, without the id.";
    if (!(await confirmAction(["Erase ", isolateText(id), "?"], description, "Erase"))) return;
    const receipt = await eraseSpeaker(id);
    status.setMessage("Erased.");
    const hint = "Keep it: it erases the speaker again after a backup is restored.";
    setChildren(body, createCard(null, createCopyField("Erasure receipt", receipt ?? "", hint)));
    body.querySelector("input").focus();
  }

  const actions = createRow(
    createLinkButton("Verify", "verify", id),
    createLinkButton("Add speech", "enroll", id),
    hasRole("admin") && [
      createLinkButton("Audit entries", "audit", id),
      createActionButton("Unlock", error, clearLockout),
    ],
    createActionButton("Erase", error, confirmErasure, DANGER),
  );

  async function loadPage() {
    await loadSpeaker();
    setChildren(
      body,
      createCard(null, details, actions),
      hasRole("admin") && createEnrollmentList(id, loadSpeaker, pageSignal),
    );
  }

  loadPage().catch((failure) => {
    error.setMessage(failure.message);
    const retry = () => loadPage().then(() => body.querySelector("a").focus());
    if (failure.isTransient) setChildren(body, createRow(createActionButton("Try again", error, retry)));
  });
  return createPage(isolateText(id), h("a", { href: listHash }, "Back to speakers"), error, status, body);
}

const createSpeakerDetails = (speaker) => [
  speaker.locked_until && h("p", { class: "message reject" }, describeLock(speaker)),
  createDescriptionList({
    Status: createStatusBadges(speaker),
    Speech: formatSeconds(speaker.speech_seconds),
    Consent: isolateText(speaker.consent_reference) ?? "None noted",
    Created: createTime(speaker.created_at),
    Model: h("code", {}, speaker.model),
    "Left on an earlier model": speaker.left_behind && formatCode(speaker.left_behind),
  }),
  Object.keys(speaker.metadata).length > 0 &&
    createDescriptionList({ Metadata: h("pre", {}, JSON.stringify(speaker.metadata, null, 2)) }),
];

function createEnrollmentList(id, loadSpeaker, pageSignal) {
  const [error, status] = [createErrorMessage(), createStatusMessage()];

  async function confirmDeletion(enrollment) {
    status.setMessage();
    const requiredSeconds = session.user.enrollment_seconds;
    const keptSeconds = Math.max(0, (await loadSpeaker()).speech_seconds - enrollment.speech_seconds);
    if (pageSignal.aborted) return;
    const description = [
      `The voiceprint is rebuilt without its ${formatSeconds(enrollment.speech_seconds)} of speech.`,
      keptSeconds < requiredSeconds &&
        ` That leaves ${formatSeconds(keptSeconds)} of the ${requiredSeconds} s needed, so this speaker can no longer be verified.`,
    ];
    if (!(await confirmAction("Drop this recording?", description, "Drop"))) return;
    await deleteEnrollment(id, enrollment.id);
    list.focus();
    const [speaker] = await Promise.all([loadSpeaker(), list.reloadPage()]);
    const isEnrolled = speaker.status === "enrolled";
    status.classList.toggle("undecided", !isEnrolled);
    status.setMessage(
      "Dropped.",
      !isEnrolled && " This speaker can no longer be verified, until more speech is added.",
    );
  }

  const columns = {
    Added: (enrollment) => createTime(enrollment.created_at),
    Speech: (enrollment) => formatSeconds(enrollment.speech_seconds),
    "Signal to noise": (enrollment) => formatDecibels(enrollment.quality.snr_db),
    Bandwidth: (enrollment) => formatKilohertz(enrollment.quality.bandwidth_hz),
    Audio: (enrollment) => (enrollment.audio_kept ? "Kept" : "Not kept"),
    Action: (enrollment) => createActionButton("Drop", error, () => confirmDeletion(enrollment), DANGER),
  };
  const fetchPage = (query) => listEnrollments(id, query);
  const list = createPagedTable({
    label: "Recordings",
    columns,
    fetchPage,
    emptyText: "This speaker has no recordings.",
    pageSignal,
  });
  return createCard("Recordings", error, status, list);
}
