import { createButton, createField, createInput } from "./controls.js";
import { h } from "./dom.js";

/** A read-only field with a Copy button, for a key or a receipt. */
export function createCopyField(label, value, hint) {
  const control = createInput(null, { value, readonly: true, class: "code", onfocus: () => control.select() });
  const status = h("small", { role: "status" });
  async function copyValue() {
    try {
      await navigator.clipboard.writeText(value);
      status.textContent = "Copied.";
    } catch {
      control.focus();
      status.textContent = "The browser refused. The text is selected: copy it yourself.";
    }
  }
  const field = createField(label, control, hint);
  const row = h("div", { class: "row copy-field" });
  control.replaceWith(row);
  row.append(control, createButton("Copy", copyValue));
  field.append(status);
  return field;
}
