import { countEnrollments, enrollSpeaker, findSpeaker } from "../api.js";
import { createAudioPicker } from "../audio/picker.js";
import { hasRole, session } from "../session.js";
import { createCard, createPage, createStatusMessage } from "../ui/components.js";
import {
  clearInput,
  createChannelField,
  createCheckbox,
  createField,
  createInput,
  createMoreOptions,
} from "../ui/controls.js";
import { confirmAction } from "../ui/dialogs.js";
import { h, isolateText } from "../ui/dom.js";
import { formatCount, formatSeconds } from "../ui/format.js";
import { clearOnSpeakerChange, createForm } from "../ui/forms.js";
import { attachSpeakerLookup, createSpeakerField } from "../ui/speaker-field.js";
import { createEnrollmentProgress } from "./enroll-progress.js";

const PASSAGE = `The ferry leaves at a quarter past seven, just as the bakery on the corner opens its shutters.
I usually buy a warm loaf, find a seat by the window, and watch the gulls chase each other over the harbor.
By the time we reach the other shore, the fog has lifted and the whole town is awake.`;

export function createEnrollView({ params, pageSignal }) {
  const progress = createEnrollmentProgress();
  const picker = createAudioPicker({ multiple: true, onSpeech: progress.showEstimate, pageSignal });
  const speakerField = createSpeakerField(params.speaker, { syncUrl: true });
  const options = createMoreOptions(
    createChannelField(),
    createCheckbox("replace", "Replace the earlier recordings"),
    hasRole("admin") && createCheckbox("force", "Skip the check that this is the same voice"),
  );
  const status = createStatusMessage();
  let displayedSpeaker = null;
  let isRefused = false; // the unchanged form got `voice_mismatch`

  const updateProgress = () => progress.showSpeaker(displayedSpeaker, form.elements.replace.checked);

  function onLookup(speaker) {
    displayedSpeaker = speaker;
    updateProgress();
  }

  /** `wasDisplayed` is whether the form showed `speaker` as existing when it was submitted. */
  function confirmChange(speaker, isReplacing, wasDisplayed) {
    const [id, stored] = [isolateText(speaker.id), formatSeconds(speaker.speech_seconds)];
    if (isReplacing) {
      const description =
        `The ${stored} of speech enrolled so far are deleted for good. ${session.user.enrollment_seconds} s of new ` +
        `speech are needed: with less, this speaker can no longer be verified. ${progress.getEstimateText()}`;
      return confirmAction(["Replace the recordings of ", id, "?"], description, "Replace");
    }
    const description = `This id already exists, with ${stored} of speech. The audio is added to that voiceprint.`;
    return wasDisplayed || confirmAction(["Add to ", id, "?"], description, "Add");
  }

  async function action({ speaker_id: id, ...query }) {
    status.setMessage();
    if (isRefused) throw new Error("This audio has been refused, and sending it again would count toward a lock.");
    const wasDisplayed = displayedSpeaker?.id === id;
    const clips = await picker.getClips();
    const previous = await findSpeaker(id);
    if (pageSignal.aborted) return;
    setLookupResult(id, previous);
    if (previous && !(await confirmChange(previous, query.replace, wasDisplayed))) return;

    const retained = query.replace ? null : previous;
    const canCount = hasRole("admin") && clips.length > 1; // only admins can list enrollments
    const previousCount = canCount && retained ? await countEnrollments(id) : 0;
    const speaker = await enrollSpeaker(id, clips, query).catch((failure) => {
      isRefused = failure.code === "voice_mismatch" && id === speakerField.control.value;
      throw failure;
    });
    picker.removeClips(clips);
    options.querySelectorAll("input").forEach(clearInput); // they apply to one request
    setLookupResult(id, speaker);

    const addedSeconds = speaker.speech_seconds - (retained?.speech_seconds ?? 0);
    const count = canCount ? await countEnrollments(id).catch(() => null) : null; // the enrollment has succeeded
    const duplicateCount = count === null ? null : clips.length - (count - previousCount);
    status.classList.toggle("undecided", addedSeconds <= 0 || duplicateCount > 0);
    status.setMessage(describeAddition(id, addedSeconds, clips.length, duplicateCount));
  }

  const form = createForm(
    { submit: "Enroll", action },
    speakerField,
    createField("Consent reference", createInput("consent_reference"), "Optional: where consent is on record."),
    picker,
    options,
  );
  const setLookupResult = attachSpeakerLookup(speakerField, onLookup, pageSignal);
  clearOnSpeakerChange(form);
  form.addEventListener("input", () => {
    isRefused = false;
    status.setMessage();
  });
  options.addEventListener("input", updateProgress);
  picker.addEventListener("input", () => {
    const isStacked = progress.offsetTop > picker.offsetTop;
    if (isStacked) picker.scrollIntoView(); // on a phone, this brings the progress and the passage into view
  });

  const prompt = createCard(
    "Something to read",
    h("blockquote", {}, PASSAGE),
    h("small", {}, "Any other words do as well."),
  );
  return createPage(
    "Enroll",
    "Make a voiceprint from a person's speech, or add to one.",
    h("div", { class: "split" }, createCard(null, form, status), h("div", { class: "stack" }, progress, prompt)),
  );
}

/** `duplicateCount` is null if unknown. */
function describeAddition(id, addedSeconds, clipCount, duplicateCount) {
  if (addedSeconds <= 0)
    return ["Nothing was added: this audio is a duplicate of what ", isolateText(id), " already has."];
  return [
    `Added ${formatSeconds(addedSeconds)} of speech to `,
    isolateText(id),
    ".",
    duplicateCount > 0 && ` Ignored ${formatCount(duplicateCount, "duplicate recording")}.`,
    duplicateCount === null && clipCount > 1 && " Any duplicate recording counts once.",
  ];
}
