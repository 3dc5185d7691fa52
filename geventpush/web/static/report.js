// A run's report: each arm's rate, and the differences between them, with their intervals drawn.

import { onRun } from "./api.js";
import { h, redraw } from "./dom.js";
import { icon } from "./icons.js";
import { badge, card, note, prose, table } from "./parts.js";
import { plainSummary } from "./rewording.js";
import { count, moment, percent, variantName } from "./words.js";

const PATIENCE_MS = 300000;

// A report reads every result of the run, so it is read once, and again only when that is asked for.
export async function readReport(page, run, by) {
  if (page.report?.isReading) return;
  page.report = { ...page.report, isReading: true };
  try {
    page.report = { found: await onRun("GET", run, "/report", { by }, PATIENCE_MS), at: Date.now(), by };
  } catch (error) {
    page.report = error.status === 401 ? null : { error };
  }
  redraw();
}

const points = (fraction) => `${fraction > 0 ? "+" : ""}${(100 * fraction).toFixed(2).replace("-", "−")}`;
const rateOf = (fraction) => percent(fraction, 2);
const money = (value) => value.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });

// Returns a function that draws one interval, on a scale that holds them all and zero.
function intervals(all) {
  const [least, most] = [Math.min(0, ...all.map(({ low }) => low ?? 0)), Math.max(0, ...all.map(({ high }) => high ?? 0))];
  const at = (value) => `${2 + (96 * (value - least)) / (most - least || 1)}%`;
  return (value, { low, high }, words, kind) =>
    h("div.meter",
      h("div.interval", { class: kind, "aria-hidden": true, style: { "--zero": at(0), "--low": at(low), "--value": at(value), "--high": at(high) } }, h("i.range"), h("i.value")),
      h("p.quiet", `${words(low)} to ${words(high)}`));
}

const WINNER_BADGES = { proven: ["good", "winner"], unproven: ["warn", "winner, unproven"], person: ["info", "winner, chosen by a person"] };
const armName = (name) => (name === "control" ? "Control group" : name === "treatment" ? "The message" : variantName(name));

function armColumn({ winner, winner_basis: basis }) {
  return ["Group", ({ name, label }) => h("span.row", h("strong", label ?? armName(name)), name === winner && basis && badge(...WINNER_BADGES[basis]))];
}

function rates(report) {
  const { arms, by, goal, window } = report;
  const draw = intervals(arms);
  const deed = by === "goal" ? `reached the goal “${goal}”` : "opened it";
  return card("Rates",
    table("Rates", [
      armColumn(report),
      ["Rate", (arm) => h("strong", arm.rate == null ? "–" : rateOf(arm.rate)), "number"],
      ["95% interval", (arm) => arm.rate != null && draw(arm.rate, arm, rateOf, arm.name !== "control" && "good"), "drawn"],
    ], arms),
    h("p.quiet", `The rate is the share of users who ${deed}.`, by === "goal" && window && ` It counts from ${moment(window.since)} until ${moment(window.until)}.`));
}

function counts(report) {
  const arms = [...report.arms, ...(report.after_test ? [{ ...report.after_test, label: "Outside the test" }] : [])];
  const column = (title, name, words) => arms.some((arm) => arm[name] != null) && [title, (arm) => (arm[name] == null ? "–" : words(arm[name])), "number"];
  return card("Users", table("Users", [
    armColumn(report),
    column("Users", "users", count),
    column("Reached", "reached", count),
    column("Opened", "opened", count),
    column("Converted", "converted", count),
    column("Value", "value", money),
  ], arms));
}

function comparisons(report) {
  const draw = intervals(report.comparisons);
  const kind = ({ clear, difference }) => clear && (difference > 0 ? "good" : "bad");
  const verdict = (each) => badge(kind(each), each.clear ? (each.difference > 0 ? "better" : "worse") : report.final ? "not clear" : "not clear yet");
  return card("Differences",
    table("Differences", [
      ["Comparison", (each) => [h("strong", armName(each.arm)), " against ", h("strong", armName(each.against))]],
      ["Verdict", verdict],
      ["p-value", ({ p }) => (p < 0.001 ? "< 0.001" : p.toFixed(3)), "number"],
      ["Points", (each) => h("strong", points(each.difference)), "number"],
      ["95% interval", (each) => draw(each.difference, each, points, kind(each)), "drawn"],
    ], report.comparisons),
    h("p.quiet", "The bar spans the differences that fit the numbers, in percentage points. If it crosses the line at zero, the difference may be chance.",
      !report.final && " Until the numbers are final, a bar that only just misses zero is not clear either."));
}

function tools(page) {
  const { found, isReading, by } = page.report;
  const button = (wanted, ...children) => h("button.small", { "aria-disabled": Boolean(isReading), onclick: () => readReport(page, page.run, wanted) }, children);
  const hasBoth = found?.goal && found.arms.some((arm) => arm.opened != null);
  return h("div.actions",
    (hasBoth || by === "opens") && (found?.by === "opens" ? button("goal", "Compare by the goal") : button("opens", "Compare by opens")),
    button(by, icon("repeat"), "Count again"));
}

export function reportView(page) {
  const { found: report, error, at } = page.report ?? {};
  if (error) return note("bad", h("div.spread", h("p", prose(error.message)), tools(page)));
  if (!report) return h("p.loading", { role: "status" }, "Counting…");
  return [
    card(null,
      h("div.spread", h("div.row", badge(report.final ? "good" : "info", report.final ? "final" : "so far"), h("p.quiet", `Counted at ${moment(at)}`)), tools(page)),
      h("p.verdict", { id: "verdict" }, prose(plainSummary(report.summary))),
      report.warnings.map((text) => note("warn", prose(text)))),
    report.by && rates(report),
    report.comparisons.length > 0 && comparisons(report),
    counts(report),
  ];
}
