// Labeled inputs and buttons.

import { generateId, h } from "./dom.js";

const NO_AUTOCORRECT = { autocomplete: "off", autocapitalize: "off", autocorrect: "off", spellcheck: "false" };

export const isDoubleClick = (event) => event.detail > 1;

export const createButton = (label, onclick, attributes = {}) =>
  h("button", { type: "button", class: "button", onclick, ...attributes }, label);

export function createField(label, control, hint) {
  control.id = generateId();
  const hintElement = hint && h("small", { id: generateId() }, hint);
  if (hintElement) control.setAttribute("aria-describedby", hintElement.id);
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, hintElement);
}

export const createInput = (name, attributes = {}) => h("input", { name, ...NO_AUTOCORRECT, ...attributes });

export function clearInput(input) {
  if (input.type === "checkbox") input.checked = false;
  else input.value = "";
}

export const createTextarea = (name, value) => h("textarea", { name, rows: 2, ...NO_AUTOCORRECT }, value);

export const createSelect = (name, labels, selectedValue) =>
  h(
    "select",
    { name },
    Object.entries(labels).map(([value, label]) => h("option", { value, selected: value === selectedValue }, label)),
  );

export const createCheckbox = (name, label) =>
  h("label", { class: "checkbox" }, h("input", { type: "checkbox", name, value: "true" }), label);

/** A collapsed group of inputs. CSS marks it while one of them has a value. */
export function createMoreOptions(...children) {
  const details = h("details", {}, h("summary", {}, "More options"), h("div", { class: "stack" }, children));
  for (const input of details.querySelectorAll("input")) input.placeholder = " "; // enables :placeholder-shown
  details.addEventListener("invalid", () => (details.open = true), { capture: true });
  return details;
}

export const createReferenceField = () =>
  createField("Reference", createInput("reference"), "Your login or call id, for the audit log.");

export const createChannelField = () =>
  createField(
    "Channel",
    createInput("channel", { type: "number", min: 0 }),
    "One side of a two-party call, counted from 0.",
  );
