// The first tab of a run's page: how far it has come, what became of its devices, its message and its settings.

import { settingsOf } from "./campaign-view.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { messageView } from "./message.js";
import { badge, card, empty, facts, figures, shares } from "./parts.js";
import { staleness } from "./reading.js";
import { reasonMeaning, reasonName } from "./rewording.js";
import { winnerButton } from "./run-buttons.js";
import { pager, runTable } from "./run-table.js";
import { speed } from "./speed.js";
import { badgeOf, handled, isSchedule, isUrgent, outOf, progressBar } from "./status.js";
import { count, joined, pace, percent, span, variantName } from "./words.js";

const OUTCOMES = {
  accepted: "The provider took it",
  dead: "The app is gone from the device",
  failed: "Refused, or tried too often",
  skipped: "Left out, for the reasons listed",
  expired: "Not sent in time",
  cancelled: "Cancelled before its turn",
  unknown: "It may or may not have gone",
  pending: "Still to be sent",
};

function progress({ run, samples, timeline }) {
  if (!run.started_at && !run.total) return card(null, empty(run.state === "cancelled" ? "It never started" : "It has not started", "Its audience is read when it starts."));
  const { rate, left, took } = staleness() && !run.ended_at ? {} : speed(samples, run);
  const users = run.users != null && `users reached: ${count(run.accepted_users)} of ${count(run.users)}`;
  return card("Progress",
    figures({
      Accepted: count(run.accepted),
      Progress: !isUrgent(run) && (run.total ? `${Math.floor((100 * handled(run)) / run.total)}%` : "–"),
      [took ? "Average rate" : "Rate"]: rate ? pace(rate) : "–",
      [took ? "Took" : "Time left"]: !isUrgent(run) && (took || left ? span(took ?? left) : "–"),
      "Waiting pushes": isUrgent(run) && count(run.waiting_pushes),
    }),
    !isUrgent(run) && h("div.meter", progressBar(run), h("p.quiet", joined(`Devices: ${outOf(run)}`, users))),
    chart(timeline));
}

function breakdown(title, counts, total, label) {
  const found = counts.filter(([, number]) => number).map(([name, number]) => [label(name), number]);
  return found.length > 0 && [h("h2", title), shares(title, total, found)];
}

const breakdowns = ({ run }) =>
  run.total > 0 && card(null,
    breakdown("Outcomes", Object.keys(OUTCOMES).map((name) => [name, run[name]]), run.total, (name) => [badgeOf(name), h("span.quiet", OUTCOMES[name])]),
    breakdown("Reasons", Object.entries(run.reasons), run.total, (name) => [reasonName(name), h("span.quiet", reasonMeaning(name))]));

function variant({ name, share, message }, page) {
  const { run } = page;
  if (!name) return card("Message", messageView(message));
  const title = h("span.row", message ? (name === "treatment" ? "Message" : variantName(name)) : "Control group", badge(null, percent(share, share < 0.1 ? 1 : 0)), name === run.winner && badge("good", "winner"));
  if (!message) return card(title, h("p.quiet", "These users get nothing, so that the others can be compared with them."));
  return card(title, messageView(message), winnerButton(page, name));
}

function settings({ content, segments }) {
  const said = settingsOf(content, segments);
  // The variants and the control group have cards of their own.
  return card("Settings", facts({ ...said, Audience: said.Audience || "A list or a query of its own", Rate: said.Rate || "unlimited", Variants: null, "Control group": null }));
}

function family(page) {
  if (!isSchedule(page.run)) return page.total > 1 && card("Runs of this campaign", runTable("Runs", page), pager(page));
  return card("Runs", page.runs.length ? runTable("Runs", page) : empty("No run yet", "Each of the schedule's times starts a run, which appears here."), pager(page));
}

export function overview(page) {
  const { run, variants } = page;
  const main = h("div.stack", !isSchedule(run) && [progress(page), breakdowns(page)], family(page));
  return isUrgent(run) ? main : h("div.split", main, h("div.stack", { id: "content" }, variants.items.map((each) => variant(each, page)), settings(page)));
}
