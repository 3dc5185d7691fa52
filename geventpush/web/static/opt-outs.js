// A user's opt-outs, with the form that adds one and the buttons that lift them.

import { act, actionButton } from "./actions.js";
import { call } from "./api.js";
import { h } from "./dom.js";
import { card, field, select } from "./parts.js";
import { hasApps, may } from "./session.js";
import { state } from "./state.js";
import { joined, moment } from "./words.js";

const LENGTHS = [["", "For good"], ["24h", "A day"], ["7d", "A week"], ["30d", "30 days"], ["365d", "A year"]];

const change = (method, { report }, query) => call(method, `users/${encodeURIComponent(report.user)}/opt-out`, query);

function line(page, { app, category, until }) {
  const what = category ?? "all campaigns";
  const work = () => change("DELETE", page, { app, category }).then(() => `The opt-out of ${what} is lifted.`);
  const question = { title: `Lift the opt-out of ${what}?`, text: "Do this only if the user has asked to get these messages again.", button: "Lift it" };
  return h("li.spread", { key: `${app}/${category}` },
    h("div", h("strong", category ?? "All campaigns"), h("p.quiet", joined(hasApps() && app, until ? `until ${moment(until)}` : "for good"))),
    may("DELETE /v1/users/{id}/opt-out") && actionButton(page, { name: "lift the opt-out", class: "small", work, question, "aria-label": `Lift the opt-out of ${what} in ${app}` }, "Lift"));
}

function form(page) {
  const choice = (name, label, options) =>
    field({ id: `opt-out-${name}`, label }, select({ value: page.optOut[name], onchange: ({ target }) => (page.optOut[name] = target.value) }, options));
  const each = (names) => names.map((name) => [name, name]);
  const onsubmit = () => act(page, "opt the user out", () => change("PUT", page, page.optOut).then(() => "The user is opted out."));
  return h("form.stack", { onsubmit },
    h("div.columns", { style: { "--column": "8rem" } },
      choice("category", "Of", [["", "All campaigns"], ...each(page.categories)]),
      choice("until", "How long", LENGTHS),
      hasApps() && choice("app", "App", [["", "Every app"], ...each(state.session.apps)])),
    h("div", h("button", { "aria-disabled": Boolean(page.busy) }, "Opt out")));
}

export const optOutCard = (page) =>
  card("Opt-outs",
    page.report.opt_outs.length ? h("ul.rows", { id: "opt-outs" }, page.report.opt_outs.map((each) => line(page, each))) : h("p.quiet", { id: "opt-outs" }, "None."),
    may("PUT /v1/users/{id}/opt-out") ? form(page) : h("p.quiet", "An admin can add or lift one."));
