// Entry point: renders the sign-in form or the console whenever the session changes.

import { restoreSession, session } from "./session.js";
import { renderShell } from "./shell.js";
import { renderSignInPage } from "./views/sign-in.js";
import { renderUnavailablePage } from "./views/unavailable.js";

let controller = new AbortController();

function renderApp(message) {
  controller.abort();
  controller = new AbortController();
  if (session.user) renderShell(session.user, controller.signal);
  else renderSignInPage(message);
}

session.onchange = renderApp;
restoreSession().catch((error) => renderUnavailablePage(error.message));
