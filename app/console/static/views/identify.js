import { identifySpeaker } from "../api.js";
import { saveState } from "../router.js";
import { createPage } from "../ui/components.js";
import { createField, createTextarea } from "../ui/controls.js";
import { createProbeForm } from "../verdict/probe-form.js";

const splitLines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

function createCandidateInput() {
  const control = createTextarea("among", history.state?.among);
  control.addEventListener("input", () => saveState({ among: control.value })); // may be too long for a URL
  return control;
}

export const createIdentifyView = ({ pageSignal }) =>
  createPage(
    "Identify",
    "Whose voice is this? A stranger gets no name.",
    createProbeForm({
      submit: "Identify",
      speakerControl: createField(
        "Search among",
        createCandidateInput(),
        "One speaker id a line. Leave it empty to search everybody.",
      ),
      placeholder: "Give about 5 s of speech, in any words. The closest speakers appear here.",
      sendProbe: ({ among, ...query }, clips, signal) => identifySpeaker(splitLines(among), clips, query, signal),
      pageSignal,
    }),
  );
