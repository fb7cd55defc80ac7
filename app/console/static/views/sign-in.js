import { signIn } from "../session.js";
import { createCard, createErrorMessage } from "../ui/components.js";
import { createField, createInput } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { createForm } from "../ui/forms.js";
import { createLogo } from "../ui/icons.js";

const HINT = "The first admin key is in the file that “voxseal serve” names. This tab forgets the key when it closes.";

/** `message` is the reason why the previous session ended. */
export function renderSignInPage(message) {
  const key = createInput("key", { type: "password", required: true });
  const signOutReason = createErrorMessage();
  const action = (values) => {
    signOutReason.setMessage();
    return signIn(values.key.trim().replace(/^Bearer\s+/i, ""));
  };
  const content = createCard(
    null,
    h("h1", {}, "Sign in"),
    signOutReason,
    createForm({ submit: "Sign in", action }, createField("Key", key, HINT)),
  );
  document.title = "Sign in · voxseal";
  document.body.replaceChildren(h("main", { class: "sign-in" }, createLogo(), content));
  signOutReason.setMessage(message);
  key.focus();
}
