// Enrollment progress, in seconds of speech.

import { session } from "../session.js";
import { createCard, createLinkButton, createRow } from "../ui/components.js";
import { h, isolateText, setChildren } from "../ui/dom.js";
import { formatRemainingSeconds, formatSeconds } from "../ui/format.js";
import { describeLock } from "../ui/speaker-status.js";

function describeSpeaker(speaker, isReplacing) {
  if (!speaker) return "That is for a new speaker. Pauses don't count, and recordings add up.";
  const [id, stored] = [isolateText(speaker.id), formatSeconds(speaker.speech_seconds)];
  if (isReplacing) return ["Replacing deletes the ", stored, " of speech that ", id, " has now."];
  const advice = speaker.status === "enrolled" ? "New recordings are added to that." : "Add another recording.";
  return [id, ` has ${stored} of speech. ${advice}`];
}

/**
 * `showSpeaker` takes a speaker from the API or null, and whether their recordings are to be replaced.
 * `showEstimate` takes the seconds of speech not yet uploaded, and whether there are also files, which it omits.
 */
export function createEnrollmentProgress() {
  const requiredSeconds = session.user.enrollment_seconds;
  let remainingSeconds = requiredSeconds;
  let estimate = [0, false];
  const [storedBar, estimatedBar] = [h("span", { class: "stored" }), h("span", { class: "estimated" })];
  const bar = h(
    "div",
    { class: "progress", role: "progressbar", "aria-label": "Speech stored" },
    storedBar,
    estimatedBar,
  );
  const summary = h("div", { role: "status", class: "progress-summary" });
  const estimateText = h("p", { class: "estimate" });
  const nextStep = h("div");

  function showSpeaker(speaker, isReplacing) {
    const retained = isReplacing ? null : speaker;
    remainingSeconds = retained?.remaining_speech_seconds ?? requiredSeconds;
    const isEnrolled = retained?.status === "enrolled";
    const title = isEnrolled
      ? "Enrolled"
      : `${formatRemainingSeconds(remainingSeconds)} of speech ${retained ? "still " : ""}needed`;
    const lock = speaker && describeLock(speaker);
    setChildren(
      summary,
      h("h2", {}, title),
      h("p", {}, describeSpeaker(speaker, isReplacing)),
      lock && h("p", { class: "message reject" }, lock),
    );
    setChildren(nextStep, isEnrolled && createRow(createLinkButton("Verify this speaker", "verify", speaker.id)));
    const percent = 100 * (1 - remainingSeconds / requiredSeconds);
    storedBar.style.width = `${percent}%`;
    bar.setAttribute("aria-valuenow", Math.floor(percent));
    bar.classList.toggle("accept", isEnrolled);
    showEstimate(...estimate);
  }

  function showEstimate(speechSeconds, hasFiles) {
    estimate = [speechSeconds, hasFiles];
    estimatedBar.style.width = `${(100 * Math.min(speechSeconds, remainingSeconds)) / requiredSeconds}%`;
    const missingSeconds = Math.ceil(remainingSeconds - speechSeconds);
    const advice =
      missingSeconds > 0
        ? `About ${Math.floor(speechSeconds)} s heard, ${missingSeconds} s to go${hasFiles ? ", not counting files" : ""}.`
        : "That should be enough, and more is better. Press Enroll.";
    setChildren(estimateText, speechSeconds > 0 && advice);
  }

  showSpeaker(null, false);
  const getEstimateText = () => estimateText.textContent;
  return Object.assign(createCard(null, summary, bar, estimateText, nextStep), {
    showSpeaker,
    showEstimate,
    getEstimateText,
  });
}
