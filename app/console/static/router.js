// The current route, stored in the URL fragment so that it survives reload and Back: #audit?speaker=john&verdict=reject

/** Parameters with empty values are omitted. */
export function buildHash(page, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value));
  return query.size ? `#${page}?${query}` : `#${page}`;
}

export function parseHash() {
  const [, page, query] = location.hash.match(/^#?([^?]*)(.*)/);
  return { page, params: Object.fromEntries(new URLSearchParams(query)) };
}

function mergeParams(changes) {
  const { page, params } = parseHash();
  return buildHash(page, { ...params, ...changes });
}

/** Change parameters of the current history entry. Does not render the page again. */
export const replaceParams = (changes) => history.replaceState(history.state, "", mergeParams(changes));

/** Change parameters in a new history entry, unless they are unchanged. Does not render the page again. */
export function pushParams(changes) {
  if (mergeParams(changes) !== mergeParams({})) history.pushState(null, "", mergeParams(changes));
}

/** Store values that don't belong in a URL in the current history entry. Read them from `history.state`. */
export const saveState = (values) => history.replaceState({ ...history.state, ...values }, "");
