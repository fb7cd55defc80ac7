// Converts the API's problem details to messages that refer to the console's controls, not to request parameters.

const RECORDING_PREFIX = /^Recording \d+ of \d+: /;
const API_SYNTAX = /\w=|`/;
const FIELD_ERROR = /(?<=^|\. )(?:(?:query|path|body|form)\.)?([a-z_]+)(?:\.\d+)?: (?:String |Input )?/g;

const removeApiSentences = (detail) =>
  detail
    .split(/(?<=\.) /)
    .filter((sentence) => !API_SYNTAX.test(sentence))
    .join(" ");

const FORMATTERS = {
  voice_mismatch: () =>
    "This is not the voice enrolled so far. Check the speaker id, and remove the recording if it is someone else's. " +
    "Each refusal for an existing speaker counts as a failed attempt, and too many of those lock the speaker.",
  ambiguous_channels: () =>
    "This recording has both sides of a call. Under More options, set Channel to the speaker's side.",
  audio_undecodable: (detail) =>
    API_SYNTAX.test(detail)
      ? "This file is not audio in a known format, or it is cut off. Choose a whole WAV, FLAC, MP3, Ogg or M4A file."
      : detail,
  invalid_request: (detail) =>
    removeApiSentences(detail.replace(FIELD_ERROR, (_, name) => `The ${name.replaceAll("_", " ")} `)) ||
    "A value is not valid. Check the fields.",
  internal_error: (_, response) =>
    `The service failed. Give its operator this request id: ${response.headers.get("X-Request-ID")}.`,
};

/** `problem` is the parsed body of `response`, or null if that is not JSON. */
export function describeProblem(problem, response) {
  if (typeof problem?.detail !== "string") return `The service's gateway answered with status ${response.status}.`;
  const [prefix = ""] = problem.detail.match(RECORDING_PREFIX) ?? [];
  const detail = problem.detail.slice(prefix.length);
  return prefix + (FORMATTERS[problem.code]?.(detail, response) ?? detail);
}
