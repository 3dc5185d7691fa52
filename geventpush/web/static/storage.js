// Keeps what a person typed and has not sent in their browser, so that it outlasts a reload or a closed tab.
// `place` is a list that says where it was typed.

import { state } from "./state.js";

const PREFIX = "geventpush typed ";
const KEPT_MS = 30 * 86400000;

const keyOf = (place) => PREFIX + JSON.stringify([state.session?.name, ...place]);

// A browser may refuse storage or run out of it. Leaving the page then asks first.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function keepTyped(place, fields) {
  const isKept = withStorage((storage) => storage.setItem(keyOf(place), JSON.stringify({ ...fields, at: Date.now() })) ?? true);
  window.onbeforeunload = isKept ? null : (event) => event.preventDefault();
}

export function forgetTyped(place) {
  window.onbeforeunload = null;
  withStorage((storage) => storage.removeItem(keyOf(place)));
}

// Returns the fields that were kept, and when as `at`; or an empty object.
export const findTyped = (place) =>
  withStorage((storage) => {
    for (const key of Object.keys(storage).filter((each) => each.startsWith(PREFIX))) {
      if (JSON.parse(storage[key]).at < Date.now() - KEPT_MS) storage.removeItem(key);
    }
    return JSON.parse(storage.getItem(keyOf(place)));
  }) ?? {};
