// The list of every run, with its search and filters. The address holds them, so that a search can be linked to.

import { call } from "./api.js";
import { h } from "./dom.js";
import { isChecked } from "./draft-steps.js";
import { icon } from "./icons.js";
import { card, empty, field, heading, note, select } from "./parts.js";
import { pauseAllButton } from "./pause-all.js";
import { setQuery } from "./router.js";
import { pager, readRuns, runTable } from "./run-table.js";
import { hasApps, mayApprove, mayWrite } from "./session.js";
import { state } from "./state.js";
import { counted } from "./words.js";

const STATES = [["", "Any"], ["sending", "Sending"], ["held", "Held"], ["paused", "Paused"], ["scheduled", "Scheduled"], ["done", "Done"], ["cancelled", "Cancelled"]];
const KINDS = [["", "Any"], ["campaign", "Sent once"], ["schedule", "Schedules"], ["occurrence", "Runs of schedules"], ["retry", "Retries"], ["urgent", "Urgent pushes"]];
const FILTERS = ["q", "state", "kind", "app", "from", "to"];
const TYPING_MS = 200;

// The start of a day in the browser's zone, or of the day `later` days after it.
function midnight(day, later) {
  const date = new Date(`${day}T00:00`);
  date.setDate(date.getDate() + later);
  return date.getFullYear() >= 2000 && date.getFullYear() <= 9000 ? date.toISOString() : null;
}

function filter(page, changes) {
  page.cursors = [];
  return setQuery(page, changes);
}

function filters(page) {
  const bound = (name) => ({ value: page.query[name] ?? "", onchange: ({ target }) => filter(page, { [name]: target.value }) });
  const oninput = ({ target }) => {
    page.query.q = target.value;
    clearTimeout(page.typing);
    page.typing = setTimeout(() => filter(page, {}), TYPING_MS);
  };
  const toggle = () => (page.isUnfolded = !page.isUnfolded);
  return h("form.filters.folding", { role: "search", class: page.isUnfolded && "open", onsubmit: () => filter(page, {}) },
    field({ id: "q", label: "Search" }, h("input", { type: "search", placeholder: "Name or text", maxlength: 200, autocomplete: "off", value: page.query.q, oninput })),
    h("button", { type: "button", "aria-expanded": page.isUnfolded, onclick: toggle }, "Filters"),
    field({ id: "state", label: "State" }, select(bound("state"), STATES)),
    field({ id: "kind", label: "Kind" }, select(bound("kind"), KINDS)),
    hasApps() && field({ id: "app", label: "App" }, select(bound("app"), [["", "Any"], ...state.session.apps.map((app) => [app, app])])),
    field({ id: "from", label: "Due from" }, h("input", { type: "date", ...bound("from") })),
    field({ id: "to", label: "Due until" }, h("input", { type: "date", ...bound("to") })));
}

function list(page) {
  const isFiltered = FILTERS.some((name) => page.query[name]);
  const clear = () => filter(page, Object.fromEntries(FILTERS.map((name) => [name, ""])));
  const nothing = isFiltered
    ? empty("No campaign matches", "Try fewer words, or clear the filters.")
    : empty("No campaigns yet", "A campaign appears here once its draft is approved, or a program submits it.");
  return card(null,
    page.runs.length ? runTable("Campaigns", page) : nothing,
    pager(page, isFiltered && h("button.small", { onclick: clear }, "Clear the filters")));
}

async function countAwaiting() {
  const drafts = mayApprove() ? (await call("GET", "drafts")).items : [];
  return drafts.filter((draft) => isChecked(draft) && !draft.authors.includes(state.session.name)).length;
}

export const newCampaignLink = () => mayWrite() && h("a.button.primary", { href: "#/drafts/new" }, icon("plus"), "New campaign");

export const campaignsScreen = {
  title: () => "Campaigns",
  everyMs: 1000,
  start: ({ query }) => ({ cursors: [], isUnfolded: FILTERS.slice(1).some((name) => query[name]) }),
  leave: (page) => clearTimeout(page.typing),
  async read(page) {
    const { q, kind, app, from, to, state: wanted } = page.query;
    const which = wanted === "held" ? { held: true } : { state: wanted };
    const [found, awaiting] = await Promise.all([
      readRuns(page, { q, kind, app, ...which, since: midnight(from, 0), until: midnight(to, 1) }),
      page.awaiting ?? countAwaiting(),
    ]);
    return { ...found, awaiting };
  },
  view: (page) => [
    heading({ title: "Campaigns", actions: [pauseAllButton(page), newCampaignLink()] }),
    page.awaiting > 0 && note("info", h("a", { href: "#/drafts" }, `${counted(page.awaiting, "draft awaits", "drafts await")} your approval`), "."),
    filters(page),
    list(page),
  ],
};
