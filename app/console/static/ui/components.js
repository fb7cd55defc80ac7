// Shared page components.

import { buildHash } from "../router.js";
import { h, isolateText, setChildren } from "./dom.js";

export const createPage = (title, subtitle, ...children) =>
  h("div", { class: "page" }, h("header", {}, h("h1", { tabindex: -1 }, title), h("p", {}, subtitle)), children);

export const createCard = (title, ...children) =>
  h("section", { class: "card" }, title && h("h2", {}, title), children);

export const createRow = (...children) => h("div", { class: "row" }, children);

export const createBadge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

export const createSpeakerLink = (id) => h("a", { href: buildHash("speakers", { speaker: id }) }, isolateText(id));

export const createLinkButton = (label, page, speaker) =>
  h("a", { class: "button", href: buildHash(page, { speaker }) }, label);

/** `values` maps terms to descriptions. Entries with a falsy description are omitted. */
export const createDescriptionList = (values) =>
  h(
    "dl",
    { class: "description-list" },
    Object.entries(values).map(([name, value]) => (value ? h("div", {}, h("dt", {}, name), h("dd", {}, value)) : null)),
  );

/** An ARIA live region. It occupies no space while empty, and scrolls into view when it gets a message. */
function createLiveMessage(role) {
  const element = h("p", { role, class: `message ${role}` });
  function setMessage(...parts) {
    setChildren(element, parts);
    // After the next layout, because the caller may still move the focus or change the content around it.
    if (element.hasChildNodes()) requestAnimationFrame(() => element.scrollIntoView({ block: "nearest" }));
  }
  return Object.assign(element, { setMessage });
}

export const createErrorMessage = () => createLiveMessage("alert");
export const createStatusMessage = () => createLiveMessage("status");
