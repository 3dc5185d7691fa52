// Turns the address into a screen and its page. An address is `#/PATH?QUERY`.

import { queryOf } from "./api.js";
import { redraw } from "./dom.js";
import { refresh } from "./reading.js";
import { state } from "./state.js";

export function linkTo(path, query = {}) {
  const given = queryOf(query);
  return `#${path}${given.size ? `?${given}` : ""}`;
}

export const runLink = ({ app, id, address }, tab) =>
  linkTo(`/campaigns/${encodeURIComponent(address ?? id).replaceAll("%40", "@")}${tab ? `/${tab}` : ""}`, { app });

// Leads on from `page`, unless the person has left it meanwhile.
export function go(page, link) {
  if (state.page === page) location.hash = link;
}

// Changes the address of `page`, if it is still shown, without adding a step to Back.
export function renameAddress(page, link) {
  if (state.page === page) history.replaceState(null, "", new URL(link, document.URL));
}

// Changes the page's query, as a filter does, and reads the screen again.
export function setQuery(page, changes) {
  Object.assign(page.query, changes);
  renameAddress(page, linkTo(page.path, page.query));
  return refresh();
}

// Returns the parts of `path` that stand where `pattern` has `:name`, or null if the two differ.
function match(pattern, path) {
  const found = new RegExp(`^${pattern.replace(/:(\w+)/g, "(?<$1>[^/]+)")}/?$`).exec(path);
  try {
    return found && Object.fromEntries(Object.entries(found.groups ?? {}).map(([name, part]) => [name, decodeURIComponent(part)]));
  } catch {
    return null;
  }
}

export function visit(screens, notFound) {
  if (!location.hash.startsWith("#/")) {
    // Version 0.2 wrote a campaign's address as `#app=APP&id=ID`.
    const old = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    renameAddress(state.page, old.id ? runLink(old) : linkTo("/campaigns"));
  }
  const [, path, query] = /^#([^?]*)\??(.*)$/.exec(location.hash === "#/" ? "#/campaigns" : location.hash);
  const [pattern, screen] = screens.find(([each]) => match(each, path)) ?? [".*", notFound];
  state.screen?.leave?.(state.page);
  state.question?.answer(false);
  const page = {
    path,
    params: match(pattern, path),
    query: Object.fromEntries(new URLSearchParams(query)),
    // When the screen's `read` began, while it runs; when it last succeeded; and its error, if the latest failed.
    askedAt: null,
    readAt: null,
    failure: null,
    // The name of the action under way, and the error of the latest one. See actions.js.
    busy: null,
    refusal: null,
    key: location.hash,
  };
  Object.assign(state, { screen, page: Object.assign(page, screen.start?.(page)), isMenuOpen: false });
  redraw();
  refresh();
}
