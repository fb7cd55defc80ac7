// Builds elements. A string among the children always becomes a text node, so text is never parsed as HTML.

const isPresent = (value) => value !== null && value !== undefined && value !== false;

/** Replaces the children. Arrays are flattened; null, undefined and false are omitted. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return element;
}

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style")
      Object.assign(element.style, value); // the CSP forbids the style attribute
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, children);
}

export const h = (tag, attributes = {}, ...children) =>
  populateElement(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Wrap user text in <bdi>, so that right-to-left text cannot reorder adjacent text. */
export const isolateText = (text) => (isPresent(text) ? h("bdi", {}, text) : null);

let idCounter = 0;
export const generateId = () => `id-${++idCounter}`;
