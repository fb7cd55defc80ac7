// The application shell: navigation, and the page selected by the URL fragment.

import { buildHash, parseHash } from "./router.js";
import { hasRole, signOut } from "./session.js";
import { createButton } from "./ui/controls.js";
import { h, isolateText } from "./ui/dom.js";
import { createIcon, createLogo } from "./ui/icons.js";
import { createAuditView } from "./views/audit.js";
import { createEnrollView } from "./views/enroll.js";
import { createIdentifyView } from "./views/identify.js";
import { createKeysView } from "./views/keys.js";
import { createSpeakersView } from "./views/speakers.js";
import { createVerifyView } from "./views/verify.js";

// The service enforces the roles. `role` only hides pages that would get 403.
const PAGES = [
  { name: "enroll", title: "Enroll", role: "enroller", createView: createEnrollView },
  { name: "verify", title: "Verify", role: "client", createView: createVerifyView },
  { name: "identify", title: "Identify", role: "admin", createView: createIdentifyView },
  { name: "speakers", title: "Speakers", role: "enroller", createView: createSpeakersView },
  { name: "audit", title: "Audit log", role: "admin", createView: createAuditView },
  { name: "keys", title: "Keys", role: "admin", createView: createKeysView },
];

export function renderShell(user, sessionSignal) {
  const pages = PAGES.filter((page) => hasRole(page.role));
  const links = pages.map((page) => h("a", { href: buildHash(page.name) }, createIcon(page.name), page.title));
  const main = h("main");
  let pageController = new AbortController();

  // Each navigation builds a new DOM tree, so a stale response can only update detached elements.
  function renderPage() {
    pageController.abort();
    pageController = new AbortController();
    const { page: name, params } = parseHash();
    const page = pages.find((candidate) => candidate.name === name) ?? pages[0];
    links.forEach((link, index) => link.setAttribute("aria-current", pages[index] === page ? "page" : "false"));
    document.title = `${page.title} · voxseal`;
    main.replaceChildren(page.createView({ params, pageSignal: pageController.signal }));
    main.querySelector("h1").focus();
  }

  const account = h(
    "div",
    { class: "account" },
    h("p", {}, isolateText(user.name), h("small", {}, `${user.role} key`)),
    createButton("Sign out", () => signOut()),
  );
  const sidebar = h("header", { class: "sidebar" }, createLogo(), h("nav", { "aria-label": "Pages" }, links), account);
  document.body.replaceChildren(h("div", { class: "shell" }, sidebar, main));
  addEventListener("hashchange", renderPage, { signal: sessionSignal });
  sessionSignal.addEventListener("abort", () => pageController.abort());
  renderPage();
}
