// Audio input for a form: recordings from the microphone, and files.

import { createErrorMessage } from "../ui/components.js";
import { createButton, isDoubleClick } from "../ui/controls.js";
import { h, isolateText, setChildren } from "../ui/dom.js";
import { createIcon } from "../ui/icons.js";
import { createLevelMeter, createSpeechEstimator } from "./meter.js";
import { recordAudio } from "./microphone.js";

const MAX_SECONDS = 120; // a recording stops automatically at this duration

/**
 * With `multiple`, new audio is appended; otherwise it replaces the previous clip, with a notice.
 * The element dispatches `input` when the user changes its clips. `getClips` stops any recording and returns the Blobs.
 * `onSpeech` receives the estimated seconds of speech in all microphone recordings, and whether there are files too.
 */
export function createAudioPicker({ multiple = false, onSpeech, pageSignal }) {
  const clips = new Map(); // Blob -> { name, speechSeconds, listItem }; `speechSeconds` is null for a file
  let recording = null;
  let takeCount = 0;

  const error = createErrorMessage();
  const summary = h("p", { class: "summary", "aria-live": "polite" });
  const preview = h("div", { class: "preview" });
  const clipList = h("ol", { class: "clips", "aria-label": "Audio to send" });
  const fileInput = h("input", {
    type: "file",
    multiple,
    hidden: true,
    onchange: () => addFiles([...fileInput.files]),
  });
  const recordButton = createButton(null, () => (recording ? recording.stop.abort() : startRecording()));
  const browseLabel = multiple ? "Choose files" : "Choose a file";
  const browseButton = createButton([createIcon("file"), browseLabel], () => fileInput.click());
  const element = h(
    "div",
    { class: "picker", role: "group", "aria-label": "Audio", ondragover: (event) => event.preventDefault(), ondrop },
    h("div", { class: "row" }, recordButton, browseButton, fileInput),
    preview,
    clipList,
    summary,
    error,
  );

  function reportSpeech() {
    const estimates = [...clips.values()].map((clip) => clip.speechSeconds);
    const total = estimates.reduce((sum, seconds) => sum + (seconds ?? 0), recording?.speechSeconds ?? 0);
    onSpeech?.(total, estimates.includes(null));
  }

  function render(notice) {
    const hint =
      multiple && clips.size
        ? "Further recordings and files are added."
        : `Or drop ${multiple ? "files" : "a file"} here.`;
    setChildren(summary, notice ?? hint);
    setChildren(recordButton, recording ? [createIcon("stop"), "Stop"] : [createIcon("microphone"), "Record"]);
    element.classList.toggle("recording", Boolean(recording));
    reportSpeech();
  }

  function notifyChange(notice) {
    error.setMessage();
    render(notice);
    element.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function addClip(blob, name, speechSeconds = null) {
    function onRemove(event) {
      if (isDoubleClick(event)) return; // the next clip's button has moved under the pointer
      deleteClip(blob);
      notifyChange(["Removed ", isolateText(name), "."]);
      browseButton.focus();
    }
    const removeButton = createButton("Remove", onRemove, { "aria-label": `Remove ${name}` });
    const listItem = h("li", {}, isolateText(name), removeButton, createPlayer(blob, name));
    clips.set(blob, { name, speechSeconds, listItem });
    clipList.append(listItem);
  }

  function deleteClip(blob) {
    const listItem = clips.get(blob)?.listItem;
    if (!listItem) return;
    URL.revokeObjectURL(listItem.querySelector("audio").src);
    listItem.remove(); // also pauses playback
    clips.delete(blob);
  }

  /** Without `multiple`, delete the previous clip, and return a notice if there was one. */
  function discardPreviousClip() {
    if (multiple || !clips.size) return null;
    const [[blob, { name }]] = clips;
    deleteClip(blob);
    return ["This replaces ", isolateText(name), ": only one recording is checked at a time."];
  }

  function startRecording() {
    const notice = discardPreviousClip();
    for (const player of clipList.querySelectorAll("audio")) player.pause(); // or the microphone would record it
    const stop = new AbortController();
    const [meter, timer, estimateSpeech] = [createLevelMeter(), h("span", { role: "timer" }), createSpeechEstimator()];
    function onLevel(decibels, seconds) {
      if (!preview.contains(meter)) {
        setChildren(preview, meter, timer);
        setChildren(summary, "Recording. Speak as you usually do. ", notice);
      }
      meter.pushLevel(decibels);
      timer.textContent = `${Math.floor(seconds)} s`;
      recording.speechSeconds = estimateSpeech(decibels, seconds);
      reportSpeech();
      if (seconds >= MAX_SECONDS) stop.abort();
    }
    const done = recordAudio(stop.signal, onLevel)
      .catch((failure) => void error.setMessage(failure.message))
      .then((blob) => {
        if (blob && !pageSignal.aborted) addClip(blob, `Take ${++takeCount}`, recording.speechSeconds);
        recording = null;
        setChildren(preview);
        render(blob ? notice : null);
      });
    recording = { stop, done, speechSeconds: 0 };
    notifyChange("Waiting for the microphone…");
  }

  async function stopRecording() {
    recording?.stop.abort();
    await recording?.done;
  }

  async function addFiles(files) {
    fileInput.value = ""; // otherwise selecting the same file fires no change event
    if (!files.length) return;
    await stopRecording();
    if (files.length > 1 && !multiple) return error.setMessage("This takes one file at a time.");
    const notice = discardPreviousClip();
    for (const file of files) addClip(file, file.name);
    notifyChange(notice);
  }

  function ondrop(event) {
    event.preventDefault();
    addFiles([...event.dataTransfer.files]);
  }

  async function getClips() {
    await stopRecording();
    if (!clips.size) throw new Error("There is no audio yet. Record some, or choose a file.");
    const blobs = [...clips.keys()];
    await Promise.all(blobs.map(assertReadable));
    return blobs;
  }

  /** Clips added since `getClips` returned `blobs` remain. */
  function removeClips(blobs) {
    for (const blob of blobs) deleteClip(blob);
    render();
  }

  pageSignal.addEventListener("abort", () => stopRecording().then(() => removeClips([...clips.keys()])));
  render();
  return Object.assign(element, { getClips, removeClips });
}

/** `fetch` reports an unreadable file as a network error. */
async function assertReadable(file) {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    throw new Error(`“${file.name}” is a folder, or has changed since it was chosen. Remove it, and choose it again.`);
  }
}

function createPlayer(blob, name) {
  const audio = h("audio", { controls: true, src: URL.createObjectURL(blob), "aria-label": `Listen to ${name}` });
  audio.onerror = () => (audio.hidden = true); // the service decodes more formats than browsers do
  return audio;
}
