// The list of runs.

import { call } from "./api.js";
import { h } from "./dom.js";
import { card, empty, heading } from "./parts.js";
import { setQuery } from "./router.js";
import { runTable } from "./run-table.js";
import { sampled } from "./speed.js";

const PAGE = 50;

export const campaignsScreen = {
  title: () => "Campaigns",
  everyMs: 1000,
  async read({ query, samples }) {
    const { items, next } = await call("GET", "campaigns", { limit: PAGE, cursor: query.cursor });
    return { runs: items, next, samples: sampled(samples, items) };
  },
  view: (page) => [
    heading({ title: "Campaigns" }),
    card(null, page.runs.length ? runTable("Campaigns", page.runs, page.samples) : empty("No campaigns yet")),
    page.next && h("div.actions", h("button", { onclick: () => setQuery(page, { cursor: page.next }) }, "Older")),
  ],
};
