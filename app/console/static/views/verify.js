import { verifySpeaker } from "../api.js";
import { hasRole } from "../session.js";
import { createPage } from "../ui/components.js";
import { createSpeakerField } from "../ui/speaker-field.js";
import { createProbeForm } from "../verdict/probe-form.js";

export const createVerifyView = ({ params, pageSignal }) =>
  createPage(
    "Verify",
    "Is this voice the speaker that it claims to be?",
    createProbeForm({
      submit: "Verify",
      speakerControl: createSpeakerField(params.speaker, { syncUrl: true }),
      placeholder: "Give about 5 s of speech, in any words. The verdict appears here.",
      sendProbe: ({ speaker_id, ...query }, clips, signal) =>
        verifySpeaker(speaker_id, clips, { ...query, timeline: hasRole("admin") }, signal),
      pageSignal,
    }),
  );
