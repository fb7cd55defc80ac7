import { createKey, listAllKeys, listKeys, revokeKey } from "../api.js";
import { session, signOut } from "../session.js";
import { createBadge, createCard, createErrorMessage, createPage, createStatusMessage } from "../ui/components.js";
import { createCheckbox, createField, createInput, createSelect } from "../ui/controls.js";
import { createCopyField } from "../ui/copy-field.js";
import { confirmAction, showPersistentDialog } from "../ui/dialogs.js";
import { h, isolateText } from "../ui/dom.js";
import { createTime, formatCode } from "../ui/format.js";
import { createActionButton, createForm } from "../ui/forms.js";
import { createPagedTable } from "../ui/tables.js";

const ROLES = { client: "Client: verify", enroller: "Enroller: also enroll and erase", admin: "Admin: everything" };

/** The audit log identifies a key by its name, so names must be distinguishable. */
async function validateName(name) {
  const normalize = (text) =>
    text
      .normalize("NFKC")
      .replace(/\p{Cf}/gu, "")
      .replace(/\s+/g, " ")
      .trim()
      .toLowerCase();
  if (!normalize(name)) throw new Error("The name is blank. Name the application or person that will use the key.");
  const existing = (await listAllKeys()).find((key) => normalize(key.name) === normalize(name));
  if (existing)
    throw new Error(`A key named “${existing.name}” already exists. Choose another name, or revoke it first.`);
}

export function createKeysView({ pageSignal }) {
  const [error, status] = [createErrorMessage(), createStatusMessage()];
  const { user } = session;

  async function submitKey({ name, role, evidence }) {
    status.setMessage();
    await validateName(name);
    if (session.user !== user) return;
    const newKey = await createKey({ name: name.trim(), role, evidence: Boolean(evidence) });
    if (session.user !== user) return; // another user must not see the key
    form.reset();
    list.reloadPage();
    const hint = "It is shown only this once: the service keeps just its hash.";
    await showPersistentDialog(["Key for ", isolateText(newKey.name)], createCopyField("New key", newKey.key, hint));
  }

  async function confirmRevocation(key) {
    const isOwnKey = key.id === user.id;
    const description = `It stops working at once${isOwnKey ? ", and you are signed in with it" : ""}.`;
    if (!(await confirmAction(["Revoke ", isolateText(key.name), "?"], description, "Revoke"))) return;
    await revokeKey(key.id);
    if (isOwnKey) return signOut("You have revoked the key that you were signed in with.");
    status.setMessage("Revoked ", isolateText(key.name), ".");
    list.focus();
    await list.reloadPage();
  }

  const createRevokeButton = (key) =>
    createActionButton("Revoke", error, () => confirmRevocation(key), {
      class: "button danger",
      "aria-label": `Revoke ${key.name}`,
    });
  const columns = {
    Name: (key) => h("span", {}, isolateText(key.name), key.id === user.id && [" ", createBadge("You")]),
    Role: (key) => formatCode(key.role),
    "Sees scores": (key) => (key.evidence ? "Yes" : "No"),
    Created: (key) => createTime(key.created_at),
    Action: (key) => (key.built_in ? h("i", {}, "Built in") : createRevokeButton(key)),
  };
  const list = createPagedTable({
    label: "Keys",
    columns,
    fetchPage: listKeys,
    emptyText: "There are no keys.",
    pageSignal,
  });
  const form = createForm(
    { submit: "Create key", action: submitKey, layout: "toolbar" },
    createField("Name", createInput("name", { required: true })),
    createField("Role", createSelect("role", ROLES)),
    createCheckbox("evidence", "Show it scores"),
  );
  const subtitle = "Give each application the least role that it needs. Scores let an impostor tune their audio.";
  return createPage("Keys", subtitle, createCard(null, form), createCard(null, error, status, list));
}
