// The speaker id input, and its optional behaviors.

import { findSpeaker } from "../api.js";
import { replaceParams } from "../router.js";
import { createField, createInput } from "./controls.js";
import { h } from "./dom.js";

const LOOKUP_DEBOUNCE_MS = 250;

/**
 * Leading or trailing whitespace is a validation error. It is not trimmed, because it is significant in an id.
 * With `syncUrl`, the id is kept in the route's `speaker` parameter. The element's `control` is the input.
 */
export function createSpeakerField(value = "", { required = true, syncUrl = false } = {}) {
  const control = createInput("speaker_id", { value, required });
  control.addEventListener("input", () => {
    const hasOuterWhitespace = control.value !== control.value.trim() && control.value !== value;
    control.setCustomValidity(hasOuterWhitespace ? "This id begins or ends with a space. Remove it." : "");
    if (syncUrl) replaceParams({ speaker: hasOuterWhitespace ? "" : control.value });
  });
  return Object.assign(createField("Speaker id", control), { control });
}

/**
 * Look up the id in `field` as it is typed, and display whether it exists.
 * `onChange` receives the speaker, or null if there is none or the lookup is pending.
 * Returns a function `(id, speaker)` that displays a newer result, if `id` is still in the field.
 */
export function attachSpeakerLookup(field, onChange, pageSignal) {
  const { control } = field;
  const note = h("small", { class: "lookup", "aria-live": "polite" });
  field.append(note);
  let timer;
  let version = 0; // incremented by every update, to discard stale responses

  function display(speaker, text) {
    clearTimeout(timer);
    version++;
    note.textContent = text;
    note.classList.toggle("undecided", Boolean(speaker));
    onChange(speaker);
  }

  function setResult(id, speaker) {
    if (id !== control.value) return;
    if (!speaker) display(null, "New speaker.");
    else display(speaker, speaker.locked_until ? "Existing speaker, locked." : "Existing speaker.");
  }

  async function runLookup() {
    const [id, startVersion] = [control.value, version];
    if (!control.validity.valid || pageSignal.aborted) return;
    try {
      const speaker = await findSpeaker(id);
      if (version === startVersion) setResult(id, speaker);
    } catch (failure) {
      if (version === startVersion) display(null, failure.message);
    }
  }

  control.addEventListener("input", () => {
    display(null, "");
    timer = setTimeout(runLookup, LOOKUP_DEBOUNCE_MS);
  });
  runLookup();
  return setResult;
}
