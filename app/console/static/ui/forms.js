// Forms and buttons that call the service: one request at a time, with errors displayed.

import { createErrorMessage } from "./components.js";
import { clearInput, createButton, isDoubleClick } from "./controls.js";
import { h } from "./dom.js";

/** Run `action` unless it is running. Uses `aria-disabled`, because `disabled` removes keyboard focus. */
async function runExclusive(control, error, action) {
  if (control.hasAttribute("aria-disabled")) return;
  control.setAttribute("aria-disabled", "true");
  error.setMessage();
  try {
    await action();
  } catch (failure) {
    error.setMessage(failure.message);
  } finally {
    control.removeAttribute("aria-disabled");
  }
}

export function createActionButton(label, error, action, attributes) {
  const control = createButton(
    label,
    (event) => isDoubleClick(event) || runExclusive(control, error, action),
    attributes,
  );
  return control;
}

/** `action` receives the values of the named inputs at submission. */
export function createForm({ submit, action, layout = "stack" }, ...children) {
  const onclick = (event) => isDoubleClick(event) && event.preventDefault(); // the response may precede the second click
  const control = h("button", { class: "button primary", onclick }, submit);
  const error = createErrorMessage();
  const onsubmit = (event) => {
    event.preventDefault();
    runExclusive(control, error, () => action(Object.fromEntries(new FormData(element))));
  };
  const element = h("form", { class: layout, onsubmit, oninput: () => error.setMessage() }, children, control, error);
  return element;
}

/** Values submitted for one speaker never carry over to another: editing `speaker_id` clears those still unchanged. */
export function clearOnSpeakerChange(form) {
  const speakerInput = form.elements.speaker_id;
  let submitted = new FormData();
  form.addEventListener("submit", () => (submitted = new FormData(form)));
  speakerInput.addEventListener("input", () => {
    for (const [name, value] of submitted) {
      const input = form.elements[name];
      if (input !== speakerInput && input.value === value) clearInput(input);
    }
    submitted = new FormData();
  });
}
