// Shows the list of campaigns. Rows are reused from one poll to the next, so that focus stays.

import { byId, fill, make } from "./dom.js";
import { speed } from "./speed.js";
import { count, ended, isCron, isUrgent, moment, outOf, perSecond, span, state } from "./words.js";

const linkTo = ({ app, id }) => `#${new URLSearchParams({ app, id })}`;

function summary(run) {
  if (isCron(run)) return [run.next_run ? `Next at ${moment(run.next_run)}` : "Repeats", ""];
  if (run.state === "scheduled") return [`Due at ${moment(run.due_at)}`, ""];
  const { rate, left, took } = speed(run);
  if (took) return [`${count(run.accepted)} of ${count(run.total)} accepted`, span(took)];
  return [outOf(run), [rate != null && perSecond(rate), left && `${span(left)} left`].filter(Boolean).join(" · ")];
}

function newRow() {
  const bar = Object.assign(make("progress"), { ariaHidden: true });
  return make("li", "", make("a", "", make("span", "spread"), bar, make("span", "spread quiet")));
}

export function showProgress(bar, run) {
  bar.hidden = !run.started_at || Boolean(run.ended_at) || isUrgent(run);
  bar.max = run.total || 1;
  bar.value = ended(run);
}

export function showList(runs, chosen) {
  const list = byId("runs");
  const rows = new Map([...list.children].map((row) => [row.firstChild.getAttribute("href"), row]));
  const focused = document.activeElement;
  const hasApps = runs.some((run) => run.app !== runs[0].app);
  runs.forEach((run, place) => {
    const href = linkTo(run);
    const row = rows.get(href) ?? newRow();
    const link = row.firstChild;
    rows.delete(href);
    link.setAttribute("href", href);
    link.setAttribute("aria-current", href === linkTo(chosen));
    const name = make("strong", "", isUrgent(run) ? "Urgent pushes" : run.id);
    if (hasApps) name.append(" ", make("span", "quiet", run.app));
    fill(link.firstChild, name, make("span", `state ${state(run)}`, state(run)));
    showProgress(link.children[1], run);
    fill(link.lastChild, ...summary(run).map((text) => make("span", "", text)));
    if (list.children[place] !== row) list.insertBefore(row, list.children[place] ?? null);
  });
  rows.forEach((row) => row.remove());
  if (document.activeElement !== focused && list.contains(focused)) focused.focus({ preventScroll: true });
  byId("no-runs").hidden = runs.length > 0;
}
