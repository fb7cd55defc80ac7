// Client for the HTTP API.

import { ApiError } from "./http.js";
import { sendAuthorizedRequest } from "./session.js";

const MAX_SPEAKER_ID_LENGTH = 256; // in code points
const MAX_PAGE_SIZE = 1000;

const callApi = (method, path, options) => sendAuthorizedRequest(method, `../v1/${path}`, options);
const fetchJson = async (...args) => (await callApi(...args)).json();

function buildSpeakerPath(id) {
  // Browsers normalize dot segments, even percent-encoded ones, so the request would reach another route.
  if (id === "." || id === "..") throw new ApiError("A speaker id can't be “.” or “..”.");
  if (id.includes("/")) throw new ApiError("A speaker id can't contain “/”.");
  if ([...id].length > MAX_SPEAKER_ID_LENGTH)
    throw new ApiError(`A speaker id has at most ${MAX_SPEAKER_ID_LENGTH} characters.`);
  return `speakers/${encodeURIComponent(id)}`;
}

function buildFormData(clips, speakerIds = []) {
  const body = new FormData();
  for (const clip of clips) body.append("audio", clip, "audio"); // the file name may contain personal data
  for (const id of speakerIds) body.append("speaker_id", id);
  return body;
}

/** Return the items of all pages of a list. */
async function fetchAllItems(fetchPage) {
  const items = [];
  let cursor = null;
  do {
    const page = await fetchPage({ limit: MAX_PAGE_SIZE, cursor });
    items.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor);
  return items;
}

export const enrollSpeaker = (id, clips, query) =>
  fetchJson("POST", `${buildSpeakerPath(id)}/enrollments`, { query, body: buildFormData(clips) });
export const verifySpeaker = (id, clips, query, signal) =>
  fetchJson("POST", `${buildSpeakerPath(id)}/verify`, { query, signal, body: buildFormData(clips) });
export const identifySpeaker = (ids, clips, query, signal) =>
  fetchJson("POST", "identify", { query, signal, body: buildFormData(clips, ids) });

export const listSpeakers = (query, signal) => fetchJson("GET", "speakers", { query, signal });
export const getSpeaker = (id) => fetchJson("GET", buildSpeakerPath(id));
/** Resolves to null if no speaker has `id`. */
export const findSpeaker = (id) =>
  getSpeaker(id).catch((error) => (error.code === "speaker_not_found" ? null : Promise.reject(error)));
export const unlockSpeaker = (id) => callApi("POST", `${buildSpeakerPath(id)}/unlock`);
export const eraseSpeaker = async (id) =>
  (await callApi("DELETE", buildSpeakerPath(id))).headers.get("Erasure-Receipt");

export const listEnrollments = (id, query) => fetchJson("GET", `${buildSpeakerPath(id)}/enrollments`, { query });
export const countEnrollments = async (id) => (await fetchAllItems((query) => listEnrollments(id, query))).length;
export const deleteEnrollment = (id, enrollmentId) =>
  callApi("DELETE", `${buildSpeakerPath(id)}/enrollments/${enrollmentId}`);

export const listVerifications = (query) => fetchJson("GET", "verifications", { query });

export const listKeys = (query) => fetchJson("GET", "keys", { query });
export const listAllKeys = () => fetchAllItems(listKeys);
export const createKey = (keyRequest) => fetchJson("POST", "keys", { body: JSON.stringify(keyRequest) });
export const revokeKey = (id) => callApi("DELETE", `keys/${id}`);

/**
 * Like `listSpeakers`, but only those whose id contains `text`, ignoring case. The API has no such filter, so this scans
 * the list. A cursor is `<offset>.<API cursor>`: the index of a speaker within one page of `MAX_PAGE_SIZE`.
 */
export async function searchSpeakers(text, { limit, cursor }, signal) {
  const normalize = (value) => value.normalize("NFKC").toLowerCase();
  const pattern = normalize(text);
  const items = [];
  let [offset, apiCursor = ""] = (cursor ?? "0").split(".");
  do {
    const page = await listSpeakers({ limit: MAX_PAGE_SIZE, cursor: apiCursor }, signal);
    for (const [index, speaker] of page.items.entries()) {
      if (index < Number(offset) || !normalize(speaker.id).includes(pattern)) continue;
      if (items.length === limit) return { items, next_cursor: `${index}.${apiCursor}` };
      items.push(speaker);
    }
    [offset, apiCursor] = [0, page.next_cursor];
  } while (apiCursor);
  return { items, next_cursor: null };
}
