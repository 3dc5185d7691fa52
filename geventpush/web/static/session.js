// Signs in and out, and says what the caller may do.

import { call } from "./api.js";
import { h, redraw } from "./dom.js";
import { field, note } from "./parts.js";
import { refresh } from "./reading.js";
import { state } from "./state.js";

// Whether the caller may use a route, named as in web/roles.py. This only hides buttons: the daemon decides.
export const may = (route) => state.session.may.includes(route);
export const mayWrite = () => may("PUT /v1/drafts/{id}");
export const mayApprove = () => may("POST /v1/drafts/{id}/approve");
export const hasApps = () => state.session.apps.length > 1;

async function signIn(key) {
  try {
    state.session = await call("POST", "session", {}, { key: key.trim() });
    state.signIn = { key: "", error: null, hasExpired: false };
    refresh();
  } catch (error) {
    state.signIn.error = error.status === 401 ? "That key is not known. Check it, or ask for a new one." : error.message;
  }
  redraw();
}

// An address may hold a key as its password, as in `http://anyone:KEY@host/`. Only the document's own URL shows it.
export async function signInByAddress() {
  const { password } = new URL(document.URL);
  if (password) await signIn(decodeURIComponent(password));
  // A daemon without keys refuses any key and still lets everyone in, so it is asked again.
  if (!state.session) state.session = undefined;
}

export async function signOut() {
  await call("DELETE", "session");
  // Loading the page again drops everything that the caller read or typed.
  location.replace(location.origin + location.pathname);
}

export function signInPage() {
  const form = state.signIn;
  const oninput = ({ target }) => Object.assign(form, { key: target.value, error: null });
  const ondraw = (input) => document.activeElement.closest("#sign-in") || input.focus();
  return h("main.sign-in", { id: "sign-in" },
    h("form.card.stack", { onsubmit: () => signIn(form.key) },
      h("img", { src: "console/icon.svg", alt: "", width: 40, height: 40 }),
      h("h1", { tabindex: -1 }, "Sign in to geventpush"),
      form.hasExpired && note("info", "Your sign-in has ended. Sign in again to go on where you were; what you typed is still there."),
      field({ id: "key", label: "Your key", hint: "Whoever runs geventpush gives each person a key.", error: form.error },
        h("input", { type: "password", autocomplete: "current-password", required: true, value: form.key, oninput, ondraw })),
      h("button.primary", "Sign in")));
}
