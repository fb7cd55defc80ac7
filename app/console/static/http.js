// Sends HTTP requests, and converts failures to `ApiError`.

import { describeProblem } from "./problems.js";

export class ApiError extends Error {
  constructor(message, status, code) {
    super(message);
    this.status = status;
    this.code = code;
  }

  /** Whether a retry may succeed. `status` is 0 if there was no response. */
  get isTransient() {
    return this.status === 0 || this.status >= 500;
  }
}

/** `path` is relative to the console, so that any prefix works. Empty query parameters are omitted. */
export async function sendRequest(key, method, path, { query = {}, body, signal } = {}) {
  const url = new URL(path, document.baseURI);
  url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const headers = { Authorization: `Bearer ${key}` };
  const response = await fetch(url, { method, headers, body, signal, cache: "no-store" }).catch(() => {
    throw new ApiError("The service did not answer. Check the connection, and try again.", 0);
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => null); // a gateway's own errors are not JSON
  throw new ApiError(describeProblem(problem, response), response.status, problem?.code);
}
