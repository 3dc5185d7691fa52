// A run's page: its heading, buttons and notes, above one of three tabs.

import { call, isOutage, onRun } from "./api.js";
import { h } from "./dom.js";
import { historyView } from "./history.js";
import { heading, tabs } from "./parts.js";
import { readReport, reportView } from "./report.js";
import { runLink } from "./router.js";
import { buttons } from "./run-buttons.js";
import { notes } from "./run-notes.js";
import { overview } from "./run-overview.js";
import { readRuns } from "./run-table.js";
import { hasApps } from "./session.js";
import { sampled } from "./speed.js";
import { badgeOf, isSchedule, isUrgent, nameOf, stateOf } from "./status.js";
import { joined, moment } from "./words.js";

async function readStatus({ run, params, query }) {
  // A campaign's id means its latest run. Only the first reading uses it, so that the run under the buttons never changes.
  if (run) return onRun("GET", run);
  const found = await onRun("GET", { app: query.app, address: params.id });
  return found.cron_state && !params.id.includes("@") ? onRun("GET", { app: found.app, address: `${found.campaign}@schedule` }) : found;
}

// Reads what changes only along with the run's state, revision, winner or reasons.
async function readDetails(page, run) {
  const stamp = JSON.stringify([run.state, run.revision, run.winner, Object.keys(run.reasons).sort()]);
  if (stamp === page.stamp || isUrgent(run)) return {};
  const names = page.params.tab === "history" ? ["advice", "history"] : ["advice", "variants", "content"];
  const read = async (name) => [name, await onRun("GET", run, `/${name}`)];
  const [segments, ...found] = await Promise.all([call("GET", "segments"), ...names.map(read)]);
  return { stamp, segments: segments.items, ...Object.fromEntries(found) };
}

function lead(run) {
  const due = !run.started_at && !isSchedule(run) && run.due_at;
  return joined(
    hasApps() && run.app,
    isSchedule(run) && "a schedule",
    isSchedule(run) && run.next_run && `next run ${moment(run.next_run)}`,
    due && `due ${moment(due)}`,
    run.started_at && `started ${moment(run.started_at)}`,
    run.ended_at && `ended ${moment(run.ended_at)}`,
    run.revision > 1 && `revision ${run.revision}`,
  );
}

function tabLinks({ run, params }) {
  const link = (tab, text) => [runLink(run, tab), text, tab === params.tab];
  return tabs("Parts of this campaign", [link(undefined, "Overview"), ...(isSchedule(run) ? [] : [link("report", "Report")]), link("history", "History")]);
}

function tab(page) {
  if (page.params.tab === "report") return reportView(page);
  return page.params.tab === "history" ? historyView(page.history?.items ?? [], page.segments) : overview(page);
}

export const runScreen = {
  title: ({ params, run }) => nameOf(run ?? params),
  everyMs: 1000,
  start: () => ({ cursors: [] }),
  async read(page) {
    const run = await readStatus(page);
    if (page.params.tab === "report" && !page.report) readReport(page, run);
    const [timeline, family, details] = await Promise.all([
      onRun("GET", run, "/timeline"),
      isUrgent(run) ? { runs: [] } : readRuns(page, { app: run.app, campaign: run.campaign, kind: isSchedule(run) ? "occurrence" : null }),
      readDetails(page, run),
    ]);
    // Once the state has changed, an action that an outage defeated says nothing of the present.
    if (page.refusal && isOutage(page.refusal) && run.state !== page.run?.state) page.refusal = null;
    return { ...family, ...details, run, timeline, samples: sampled(page.samples, [run, ...family.runs]) };
  },
  view(page) {
    const { run } = page;
    const badge = h("span", { id: "run-state" }, badgeOf(stateOf(run)));
    return [
      heading({ title: nameOf(run), back: ["#/campaigns", "Campaigns"], beside: badge, lead: lead(run), actions: buttons(page) }),
      notes(page),
      !isUrgent(run) && tabLinks(page),
      tab(page),
    ];
  },
};
