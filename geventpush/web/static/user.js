// A user's page, with what `geventpush users show` says, and their opt-outs.

import { call } from "./api.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { optOutCard } from "./opt-outs.js";
import { badge, card, empty, field, heading, note, prose, table } from "./parts.js";
import { refresh } from "./reading.js";
import { reasonMeaning } from "./rewording.js";
import { go, runLink } from "./router.js";
import { appColumn } from "./run-table.js";
import { badgeOf, nameOf } from "./status.js";
import { counted, joined, moment, platformName } from "./words.js";

const MOST_RESULTS = 5000;

const runColumn = ["Campaign", ({ app, run, outcome }) => {
  // A result is never of a schedule, so a name without `@` is that of a campaign's first run.
  const address = outcome && !run.includes("@") ? `${run}@first` : run;
  return h("a", { href: runLink({ app, address }) }, nameOf({ id: run }));
}];
const deviceColumn = ["Device", ({ platform, id }) => joined(platformName(platform), id != null && `id\u00a0${id}`), "text"];
const tokenColumn = ["Token", ({ token }) => h("code", token.length > 24 ? `${token.slice(0, 12)}…${token.slice(-6)}` : token)];
const whyColumn = ["Why", (row) => prose(row.why ?? reasonMeaning(row.reason) ?? row.reason ?? ""), "text"];

function deviceBadge(device, report) {
  if (!device.is_valid) return badge("bad", "not valid");
  return report.dead_tokens.some(({ app, token }) => app === device.app && token === device.token) ? badgeOf("dead") : badge("good", "valid");
}

const listed = (title, columns, rows) => rows?.length > 0 && card(title, table(title, [columns[0], appColumn(), ...columns.slice(1)], rows));

// The report lists only the latest results, so the rest are read when they are asked for.
async function readAllResults(user) {
  const found = [];
  let cursor = null;
  do {
    const { items, next } = await call("GET", "results", { user, cursor, limit: 1000 });
    found.push(...items);
    cursor = next;
  } while (cursor && found.length < MOST_RESULTS);
  return { allResults: found.sort((one, other) => other.time.localeCompare(one.time)), hasEvenMore: Boolean(cursor) };
}

function results(page) {
  const rows = page.allResults ?? page.report.results;
  const isCut = !page.allResults && page.report.unseen.some((line) => line.includes("results --user"));
  const showAll = () => {
    page.wantsAll = true;
    return refresh();
  };
  const amount = `${isCut ? "The latest " : ""}${page.hasEvenMore ? "The first " : ""}${counted(rows.length, "result")}`;
  return (rows.length > 0 || isCut) && card("Results",
    h("div.spread",
      h("p.quiet", `${amount}. Accepted means that the provider took it, which is no proof of delivery.`),
      isCut && h("button.small", { onclick: showAll }, "Show all")),
    table("Results", [runColumn, appColumn(), ["Outcome", (row) => h("span.row", [row.outcome, ...(row.events ?? [])].map(badgeOf))], deviceColumn, whyColumn, ["Time", (row) => moment(row.time), "number quiet"]], rows));
}

function reportView(page) {
  const { report } = page;
  const unseen = report.unseen.filter((line) => !(page.allResults && line.includes("results --user")));
  return [
    h("div.split",
      h("div.stack",
        card("In short", h("ul.lines", { id: "summary" }, report.summary.map((line) => h("li", prose(line))))),
        listed("Waiting to be sent", [runColumn, deviceColumn, whyColumn], report.waiting),
        listed("Devices", [deviceColumn, tokenColumn, ["State", (row) => deviceBadge(row, report)]], report.devices)),
      optOutCard(page)),
    results(page),
    listed("Dead tokens", [["Platform", (row) => platformName(row.platform)], tokenColumn, whyColumn, ["Skipped", (row) => (row.until ? `until ${moment(row.until)}` : "for good")]], report.dead_tokens),
    listed("Caps", [["Category", (row) => row.category], ["Cap", (row) => row.cap], ["Used", (row) => `${row.used} of ${row.most}`], ["Has room", (row) => (row.room_at ? `from ${moment(row.room_at)}` : "now")]], report.caps),
    listed("Rejected pushes", [["Time", (row) => moment(row.time)], whyColumn], report.rejected),
    listed("Not in the audience", [runColumn, whyColumn], report.not_in_audience),
    unseen.length > 0 && note("info", h("strong", "Not shown here"), h("ul.lines", unseen.map((line) => h("li", prose(line))))),
  ];
}

function search(page) {
  const lookUp = () => {
    const user = page.typed.trim();
    if (user) return user === page.params.id ? refresh() : go(page, `#/users/${encodeURIComponent(user)}`);
  };
  const oninput = ({ target }) => (page.typed = target.value);
  return h("form.filters", { role: "search", onsubmit: lookUp },
    field({ id: "user", label: "User id" }, h("input", { required: true, autocomplete: "off", maxlength: 200, value: page.typed, oninput })),
    h("button", icon("search"), "Look up"));
}

export const userScreen = {
  title: ({ params }) => (params.id ? `User ${params.id}` : "Users"),
  start: ({ params }) => ({ typed: params.id ?? "", optOut: { app: "", category: "", until: "" } }),
  async read({ params, wantsAll }) {
    if (!params.id) return {};
    const [report, choices] = await Promise.all([call("GET", `users/${encodeURIComponent(params.id)}`), call("GET", "choices")]);
    return { report, categories: choices.categories.map(({ name }) => name), ...(wantsAll && (await readAllResults(params.id))) };
  },
  view: (page) => [
    heading({ title: userScreen.title(page) }),
    search(page),
    page.report ? reportView(page) : card(null, empty("Did a user get it?", "Look up their id to see their devices, opt-outs and results, and what still waits for them.")),
  ],
};
