// Tables, and cursor pagination.

import { parseHash, pushParams, replaceParams, saveState } from "../router.js";
import { createErrorMessage } from "./components.js";
import { createButton } from "./controls.js";
import { h, setChildren } from "./dom.js";

const PAGE_SIZE = 20;

/** `columns` maps each heading to a cell renderer. Explicit roles keep the table semantics when CSS stacks the cells. */
export function createTable(label, columns, items) {
  const headings = Object.keys(columns).map((name) => h("th", { role: "columnheader" }, name));
  const createCells = (item) =>
    Object.entries(columns).map(([name, renderCell]) =>
      h("td", { role: "cell", "data-label": name }, renderCell(item) ?? "–"),
    );
  const rows = items.map((item) => h("tr", { role: "row" }, createCells(item)));
  return h(
    "table",
    { role: "table", "aria-label": label },
    h("thead", {}, h("tr", { role: "row" }, headings)),
    h("tbody", {}, rows),
  );
}

/**
 * `fetchPage` receives `{ limit, cursor }` and an AbortSignal. The page is kept in the route's `cursors` parameter, and
 * the scroll position in the history entry. The element has the methods `reloadPage` and `applyFilter`.
 */
export function createPagedTable({ label, columns, fetchPage, emptyText, pageSignal }) {
  let cursors = parseHash().params.cursors?.split(",") ?? []; // one for each page after the first, up to the current one
  let nextCursor = null;
  let requestController = new AbortController();
  const error = createErrorMessage();
  const body = h("div", { onclick: savePosition }, h("p", { class: "empty" }, "Loading…"));
  const pageLabel = h("span", { "aria-live": "polite" });
  const previousButton = createButton("Previous", () => cursors.length && navigateToPage(cursors.slice(0, -1)));
  const nextButton = createButton("Next", () => nextCursor && navigateToPage([...cursors, nextCursor]));
  const pager = h("div", { class: "row end pager", hidden: true }, pageLabel, previousButton, nextButton);
  const getLinks = () => [...body.querySelectorAll("a")];

  function savePosition(event) {
    const linkIndex = getLinks().indexOf(event.target.closest("a"));
    if (linkIndex >= 0) saveState({ linkIndex, scrollY });
  }

  function restorePosition() {
    const link = getLinks()[history.state?.linkIndex];
    if (!link || pageSignal.aborted) return;
    link.focus({ preventScroll: true });
    scrollTo(0, history.state.scrollY);
  }

  function navigateToPage(pageCursors, params = {}) {
    [cursors, nextCursor] = [pageCursors, null];
    pushParams({ ...params, cursors: cursors.join() });
    return loadPage();
  }

  async function loadPage() {
    requestController.abort();
    requestController = new AbortController();
    const signal = AbortSignal.any([requestController.signal, pageSignal]);
    body.setAttribute("aria-busy", "true");
    const page = await fetchPage({ limit: PAGE_SIZE, cursor: cursors.at(-1) }, signal).catch((failure) => ({
      failure,
    }));
    if (signal.aborted) return;
    if (page.items?.length === 0 && cursors.length) {
      // the page's last item has been deleted
      cursors = cursors.slice(0, -1);
      replaceParams({ cursors: cursors.join() });
      return loadPage();
    }
    renderPage(page);
  }

  function renderPage({ items, next_cursor, failure }) {
    nextCursor = next_cursor;
    error.setMessage(failure?.message);
    if (failure)
      setChildren(
        body,
        createButton("Try again", () => loadPage().then(() => element.focus())),
      );
    else if (items.length) setChildren(body, createTable(label, columns, items));
    else setChildren(body, h("p", { class: "empty", role: "status" }, emptyText));
    body.removeAttribute("aria-busy");
    pageLabel.textContent = `Page ${cursors.length + 1}`;
    previousButton.setAttribute("aria-disabled", !cursors.length);
    nextButton.setAttribute("aria-disabled", !nextCursor);
    pager.hidden = !cursors.length && !nextCursor;
  }

  const element = Object.assign(h("div", { class: "stack", tabindex: -1 }, error, body, pager), {
    reloadPage: loadPage,
    /** Load the first page, and store the filter's `params` in the route. */
    applyFilter: (params) => navigateToPage([], params),
  });
  loadPage().then(restorePosition);
  return element;
}
