// Pauses every campaign at once, and says so on every screen for as long as that lasts.

import { actionButton } from "./actions.js";
import { call } from "./api.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { note } from "./parts.js";
import { hasApps, may } from "./session.js";
import { state } from "./state.js";
import { counted, moment } from "./words.js";

async function change(route, done) {
  const { paused, changed } = await call("POST", route);
  state.pausedApps = paused;
  return `${done} ${counted(changed, "campaign")}.`;
}

export function pauseAllButton(page) {
  const question = {
    title: "Pause every campaign?",
    text: "Campaigns that are sending stop, and later ones do not start, until an approver resumes them. Urgent pushes, such as login codes, still go.",
    button: "Pause everything",
    isDangerous: true,
  };
  const work = () => change("pause-all", "Paused");
  return may("POST /v1/pause-all") && state.pausedApps.length < state.session.apps.length &&
    actionButton(page, { name: "pause everything", question, work }, icon("pause"), "Pause everything");
}

export function pausedNote({ page, pausedApps }) {
  if (!pausedApps.length) return null;
  const [{ who, since }] = pausedApps;
  const where = hasApps() ? ` in ${pausedApps.map(({ app }) => app).join(", ")}` : "";
  const question = { title: "Resume every campaign?", text: "One that was paused by itself, or for another cause, stays paused.", button: "Resume everything" };
  const work = () => change("resume-all", "Resumed");
  return h("div.banner", { id: "paused-all" }, note("warn", h("div.spread",
    h("p", h("strong", `Every campaign${where} is paused,`), ` by ${who} since ${moment(since)}. Urgent pushes still go.`),
    may("POST /v1/resume-all") ? actionButton(page, { name: "resume everything", class: "small", question, work }, icon("play"), "Resume everything") : "An approver can resume them.")));
}
