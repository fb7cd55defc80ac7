import { listVerifications } from "../api.js";
import { createBadge, createCard, createPage, createSpeakerLink } from "../ui/components.js";
import { createButton, createField, createInput, createSelect } from "../ui/controls.js";
import { showDialog } from "../ui/dialogs.js";
import { h, isolateText } from "../ui/dom.js";
import { createTime, formatCode, formatScore } from "../ui/format.js";
import { createForm } from "../ui/forms.js";
import { createSpeakerField } from "../ui/speaker-field.js";
import { createPagedTable } from "../ui/tables.js";
import { createEvidence, createVerdictBanner, VERDICT_LABELS } from "../verdict/result.js";

function createSpeakerCell(entry) {
  if (entry.speaker_id !== null) return createSpeakerLink(entry.speaker_id);
  return h("i", {}, entry.kind === "search" && entry.verdict !== "accept" ? "Nobody" : "Erased");
}

function showEntry(entry) {
  const extraFields = {
    Votes: entry.frames && `${entry.frames.accepted} for, ${entry.frames.rejected} against`,
    Key: isolateText(entry.key_name),
    Model: h("code", {}, entry.model),
    Id: h("code", {}, entry.id),
  };
  showDialog(createTime(entry.created_at), createVerdictBanner(entry), createEvidence(entry, extraFields));
}

const COLUMNS = {
  Time: (entry) => createTime(entry.created_at),
  Speaker: createSpeakerCell,
  Verdict: (entry) => [
    createBadge(VERDICT_LABELS[entry.verdict], entry.verdict),
    entry.verdict === "undecided" && h("small", {}, formatCode(entry.reason)),
  ],
  Score: (entry) => formatScore(entry.score),
  Kind: (entry) => entry.kind && formatCode(entry.kind),
  Key: (entry) => isolateText(entry.key_name),
  Reference: (entry) => isolateText(entry.reference),
  Action: (entry) => createButton("Details", () => showEntry(entry)),
};

const createTimeField = (label, name, value) =>
  createField(label, createInput(name, { type: "datetime-local", max: "9999-12-31T00:00", value }));
const toUtc = (localTime) => localTime && new Date(localTime).toISOString();

export function createAuditView({ params, pageSignal }) {
  function action(values) {
    filter = values;
    const { speaker_id: speaker, ...otherValues } = values;
    list.applyFilter({ speaker, ...otherValues });
  }

  const form = createForm(
    { submit: "Filter", action, layout: "toolbar" },
    createSpeakerField(params.speaker, { required: false }),
    createField("Verdict", createSelect("verdict", { "": "Any", ...VERDICT_LABELS }, params.verdict)),
    createTimeField("From", "since", params.since),
    createTimeField("Before", "until", params.until),
  );
  let filter = Object.fromEntries(new FormData(form)); // the controls discard malformed `params`
  const fetchPage = (query) =>
    listVerifications({ ...filter, since: toUtc(filter.since), until: toUtc(filter.until), ...query });
  const list = createPagedTable({
    label: "Audit log",
    columns: COLUMNS,
    fetchPage,
    emptyText: "No entries match.",
    pageSignal,
  });
  return createPage(
    "Audit log",
    "Every answered claim, newest first, in your time zone.",
    createCard(null, form),
    createCard(null, list),
  );
}
