// A run's page: its figures, why it waits, its message and its buttons.

import { onRun } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { messageView } from "./message.js";
import { card, figures, heading, table } from "./parts.js";
import { staleness } from "./reading.js";
import { buttons } from "./run-buttons.js";
import { notes } from "./run-notes.js";
import { sampled, speed } from "./speed.js";
import { badgeOf, handled, isUrgent, nameOf, progressBar, stateOf } from "./status.js";
import { count, joined, moment, pace, percent, span } from "./words.js";

const OUTCOMES = ["accepted", "dead", "failed", "skipped", "expired", "cancelled", "unknown", "pending"];

function progress({ run, samples, timeline }) {
  const { rate, left, took } = staleness() && !run.ended_at ? {} : speed(samples, run);
  return card("Progress",
    figures({
      Accepted: count(run.accepted),
      Progress: run.total ? `${Math.floor((100 * handled(run)) / run.total)}%` : "–",
      [took ? "Average rate" : "Rate"]: rate ? pace(rate) : "–",
      [took ? "Took" : "Time left"]: took || left ? span(took ?? left) : "–",
    }),
    progressBar(run),
    chart(timeline));
}

function breakdown(title, counts, total) {
  const found = counts.filter(([, number]) => number);
  const columns = [[title, ([name]) => name], ["Devices", ([, number]) => count(number), "number"], ["Share", ([, number]) => percent(number / total), "number quiet"]];
  return found.length > 0 && card(null, table(`${title}s`, columns, found));
}

export const runScreen = {
  title: ({ params }) => nameOf(params),
  everyMs: 1000,
  async read({ params, query, samples }) {
    const chosen = { id: params.id, app: query.app };
    const [run, timeline, message] = await Promise.all([
      onRun("GET", chosen),
      onRun("GET", chosen, "/timeline"),
      isUrgent(chosen) ? null : onRun("GET", chosen, "/message"),
    ]);
    return { run, timeline, message, samples: sampled(samples, [run]) };
  },
  view(page) {
    const { run, message } = page;
    const lead = joined(run.app, run.started_at && `started ${moment(run.started_at)}`, run.ended_at && `ended ${moment(run.ended_at)}`);
    return [
      heading({ title: nameOf(run), back: ["#/campaigns", "Campaigns"], beside: badgeOf(stateOf(run)), lead, actions: buttons(page) }),
      notes(page),
      h("div.split",
        h("div.stack", progress(page), h("div.columns",
          breakdown("Outcome", OUTCOMES.map((name) => [name, run[name]]), run.total),
          breakdown("Reason", Object.entries(run.reasons), run.total))),
        message && card("Message", messageView(message))),
    ];
  },
};
