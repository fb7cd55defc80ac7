import { restoreSession, signOut } from "../session.js";
import { createCard, createErrorMessage, createRow } from "../ui/components.js";
import { createButton } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { createActionButton } from "../ui/forms.js";
import { createLogo } from "../ui/icons.js";

/** Shown when the stored key could not be checked. `message` is the cause. */
export function renderUnavailablePage(message) {
  const error = createErrorMessage();
  const retryButton = createActionButton("Try again", error, restoreSession, { class: "button primary" });
  const content = createCard(
    null,
    h("h1", {}, "Service unavailable"),
    error,
    h("p", {}, "You are still signed in."),
    createRow(
      retryButton,
      createButton("Sign out", () => signOut()),
    ),
  );
  document.title = "Service unavailable · voxseal";
  document.body.replaceChildren(h("main", { class: "sign-in" }, createLogo(), content));
  error.setMessage(message);
  retryButton.focus();
}
