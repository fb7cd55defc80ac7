// The form that submits a probe for verification or identification, and its result.

import { createAudioPicker } from "../audio/picker.js";
import { createCard } from "../ui/components.js";
import { createChannelField, createMoreOptions, createReferenceField } from "../ui/controls.js";
import { h, setChildren } from "../ui/dom.js";
import { clearOnSpeakerChange, createForm } from "../ui/forms.js";
import { createIcon } from "../ui/icons.js";
import { createEvidence, createVerdictBanner } from "./result.js";

/** Any edit clears the result and aborts the pending request, so the result always matches the inputs. */
export function createProbeForm({ submit, speakerControl, sendProbe, placeholder, pageSignal }) {
  const picker = createAudioPicker({ pageSignal });
  const verdict = h("div", { role: "status" });
  const details = h("div", { class: "evidence" });
  const resultCard = createCard(null, verdict, details);
  let requestController = new AbortController();

  function clearResult(text = placeholder) {
    requestController.abort();
    setChildren(verdict);
    setChildren(details, h("p", { class: "empty" }, createIcon(submit.toLowerCase()), text));
  }

  async function action(values) {
    if (verdict.hasChildNodes()) throw new Error("This has been answered. Give new audio, or change the question.");
    clearResult("Waiting for the verdict…");
    const { signal } = (requestController = new AbortController());
    try {
      const result = await sendProbe(values, await picker.getClips(), signal);
      if (signal.aborted) return;
      setChildren(verdict, createVerdictBanner(result));
      setChildren(details, createEvidence(result));
      verdict.scrollIntoView({ block: "nearest" });
    } catch (failure) {
      if (signal.aborted) return;
      clearResult();
      throw failure;
    }
  }

  const form = createForm(
    { submit, action },
    speakerControl,
    picker,
    createMoreOptions(createReferenceField(), createChannelField()),
  );
  form.addEventListener("input", () => clearResult());
  if (form.elements.speaker_id) clearOnSpeakerChange(form);
  clearResult();
  return h("div", { class: "split" }, createCard(null, form), resultCard);
}
