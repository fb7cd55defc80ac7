// Modal dialogs. The input that opens a dialog cannot also close it, even if repeated.

import { createButton, isDoubleClick } from "./controls.js";
import { generateId, h } from "./dom.js";

const DOUBLE_TAP_MS = 500;

/** Resolves on close to whether the `confirmLabel` button was pressed. */
function openDialog(title, content, { closeLabel, confirmLabel, isPersistent = false }) {
  const openTime = performance.now();
  // Some touch browsers don't count taps in `event.detail`.
  const isDoubleTap = (event) =>
    event.detail > 0 && matchMedia("(pointer: coarse)").matches && performance.now() - openTime < DOUBLE_TAP_MS;
  const createCloseButton = (label, returnValue, attributes) =>
    createButton(label, (event) => isDoubleClick(event) || isDoubleTap(event) || dialog.close(returnValue), {
      onmousedown: (event) => isDoubleClick(event) && event.preventDefault(), // would move the focus to this button
      ...attributes,
    });

  const heading = h("h2", { id: generateId() }, title);
  const body = h("div", { id: generateId(), class: "stack" }, content);
  const buttons = h(
    "div",
    { class: "row end" },
    createCloseButton(closeLabel, "", { autofocus: !isPersistent }),
    confirmLabel && createCloseButton(confirmLabel, "confirmed", { class: "button primary danger" }),
  );
  const dialog = h("dialog", { "aria-labelledby": heading.id, "aria-describedby": body.id }, heading, body, buttons);

  const listeners = new AbortController();
  const { signal } = listeners;
  if (isPersistent) {
    dialog.setAttribute("closedby", "none");
    dialog.addEventListener("keydown", (event) => event.key === "Escape" && event.preventDefault()); // without `closedby`
    addEventListener("beforeunload", (event) => dialog.isConnected && event.preventDefault(), { signal });
  } else {
    addEventListener("hashchange", () => dialog.close(), { signal });
  }

  document.body.append(dialog);
  dialog.showModal();
  dialog.scrollTop = 0;
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      listeners.abort();
      dialog.remove();
      resolve(dialog.returnValue === "confirmed");
    }),
  );
}

export const confirmAction = (title, description, confirmLabel) =>
  openDialog(title, h("p", {}, description), { closeLabel: "Cancel", confirmLabel });

export const showDialog = (title, ...content) => openDialog(title, content, { closeLabel: "Close" });

/** For content that cannot be retrieved again. Focuses its first control; Escape and navigation don't close it. */
export const showPersistentDialog = (title, ...content) =>
  openDialog(title, content, { closeLabel: "Close", isPersistent: true });
