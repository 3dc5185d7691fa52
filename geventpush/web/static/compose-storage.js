// Keeps what was typed and not yet saved in the browser, so that it outlasts a reload or a closed tab.

import { state } from "./state.js";

const PREFIX = "geventpush draft ";
const KEPT_MS = 30 * 86400000;

// A saved draft goes by its id, and a new one by what it was started from.
const keyOf = ({ draft, query }) =>
  PREFIX + JSON.stringify([state.session?.name, ...(draft ? [draft.app, draft.id] : [query.app, query.copy, query.edit, query.draft])]);

// A browser may refuse storage or run out of it. Leaving the page then asks first.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function keepTyped(page) {
  const { name, app, campaign, base, revision } = page;
  const isKept = withStorage((storage) => storage.setItem(keyOf(page), JSON.stringify({ name, app, campaign, base, revision, at: Date.now() })) ?? true);
  window.onbeforeunload = isKept ? null : (event) => event.preventDefault();
}

export function forgetTyped(page) {
  window.onbeforeunload = null;
  withStorage((storage) => storage.removeItem(keyOf(page)));
}

export const findTyped = (page) =>
  withStorage((storage) => {
    for (const key of Object.keys(storage).filter((each) => each.startsWith(PREFIX))) {
      if (JSON.parse(storage[key]).at < Date.now() - KEPT_MS) storage.removeItem(key);
    }
    return JSON.parse(storage.getItem(keyOf(page)));
  });
