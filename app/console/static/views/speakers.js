import { findSpeaker, getSpeaker, listSpeakers, searchSpeakers } from "../api.js";
import { buildHash } from "../router.js";
import { hasRole } from "../session.js";
import { createCard, createPage, createSpeakerLink } from "../ui/components.js";
import { createButton } from "../ui/controls.js";
import { h, isolateText } from "../ui/dom.js";
import { createTime, formatSeconds } from "../ui/format.js";
import { createForm } from "../ui/forms.js";
import { createSpeakerField } from "../ui/speaker-field.js";
import { createStatusBadges } from "../ui/speaker-status.js";
import { createPagedTable } from "../ui/tables.js";
import { createSpeakerView } from "./speaker.js";

const COLUMNS = {
  Speaker: (speaker) => createSpeakerLink(speaker.id),
  Status: (speaker) => h("span", {}, createStatusBadges(speaker)),
  Speech: (speaker) => formatSeconds(speaker.speech_seconds),
  Consent: (speaker) => isolateText(speaker.consent_reference),
  Created: (speaker) => createTime(speaker.created_at),
};

let listHash = buildHash("speakers"); // the list page from which a speaker was last opened

export function createSpeakersView({ params, pageSignal }) {
  if (params.speaker) return createSpeakerView(params.speaker, listHash, pageSignal);

  let searchText = params.search;
  const field = createSpeakerField(searchText, { required: !hasRole("admin") });
  const fetchPage = (query, signal) =>
    searchText ? searchSpeakers(searchText, query, signal) : listSpeakers(query, signal);
  const list =
    hasRole("admin") &&
    createPagedTable({ label: "Speakers", columns: COLUMNS, fetchPage, emptyText: "No speakers found.", pageSignal });

  function search() {
    searchText = field.control.value.trim();
    list.applyFilter({ search: searchText });
  }

  /** Open the speaker with exactly this id. If there is none, an admin gets the partial matches. */
  async function action({ speaker_id: id }) {
    const speaker = id && (await (list ? findSpeaker(id) : getSpeaker(id)));
    if (pageSignal.aborted) return;
    if (speaker) location.hash = buildHash("speakers", { speaker: id });
    else search();
  }

  const form = createForm({ submit: "Look up", action, layout: "toolbar" }, field);
  if (list) {
    form.querySelector("button").after(createButton("Search", search));
    list.addEventListener("click", () => (listHash = location.hash));
  }
  const subtitle = list
    ? "Oldest first. Look up a whole id, or search for part of one."
    : "Look up a speaker by id. Only admins can list them.";
  return createPage("Speakers", subtitle, createCard(null, form), list && createCard(null, list));
}
