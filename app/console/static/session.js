// The signed-in API key. It is kept in `sessionStorage`: across reloads, until the tab closes.

import { ApiError, sendRequest } from "./http.js";

const ROLES = ["client", "enroller", "admin"];
const STORAGE_KEY = `voxseal key ${new URL(".", document.baseURI).pathname}`; // services may share an origin

export const session = { user: null, onchange() {} };

export const hasRole = (role) => ROLES.indexOf(session.user?.role) >= ROLES.indexOf(role);

export async function signIn(key) {
  if (!/^[!-~]+$/.test(key)) throw new ApiError("A key has only ASCII characters, and no spaces. Copy it again.");
  startSession(await fetchUser(key));
}

async function fetchUser(key) {
  const response = await sendRequest(key, "GET", "session");
  return { ...(await response.json()), key };
}

function startSession(user) {
  session.user = user;
  accessStorage((storage) => storage.setItem(STORAGE_KEY, user.key));
  session.onchange();
}

export function signOut(message) {
  session.user = null;
  accessStorage((storage) => storage.removeItem(STORAGE_KEY));
  session.onchange(message);
}

/** Sign in with the stored key. Only a 401 response discards it; other failures are thrown, and can be retried. */
export async function restoreSession() {
  const key = accessStorage((storage) => storage.getItem(STORAGE_KEY));
  if (!key) return session.onchange();
  const isCurrent = () => key === accessStorage((storage) => storage.getItem(STORAGE_KEY)); // false after signing out
  try {
    const user = await fetchUser(key);
    if (isCurrent()) startSession(user);
  } catch (error) {
    if (error.status !== 401) throw error;
    if (isCurrent()) signOut(error.message);
  }
}

/** Send a request with the session's key. A 401 response ends the session. */
export async function sendAuthorizedRequest(method, path, options) {
  const { user } = session;
  try {
    return await sendRequest(user.key, method, path, options);
  } catch (error) {
    if (error.status === 401 && session.user === user) signOut(error.message);
    throw error;
  }
}

function accessStorage(callback) {
  try {
    return callback(sessionStorage);
  } catch {
    return null; // the browser blocks storage, so a reload signs out
  }
}
