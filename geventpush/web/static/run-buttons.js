// The buttons of a run's page. Each is there only if the caller's role allows it.

import { actionButton } from "./actions.js";
import { onRun } from "./api.js";
import { icon } from "./icons.js";
import { may } from "./session.js";
import { isLive } from "./status.js";

export function controlButton(page, action, props, ...children) {
  const work = () => onRun("POST", page.run, `/${action}`, props.query);
  return may(`POST /v1/campaigns/{id}/${action}`) && actionButton(page, { name: `${action} it`, work, ...props, query: null }, ...children);
}

export function buttons(page) {
  const { run } = page;
  const question = { title: `Cancel ${run.id}?`, text: "Devices that are still pending will never get it. This cannot be undone.", button: "Cancel it for good", isDangerous: true };
  return isLive(run) && [
    run.state === "paused" ? controlButton(page, "resume", { id: "toggle" }, icon("play"), "Resume") : controlButton(page, "pause", { id: "toggle" }, icon("pause"), "Pause"),
    controlButton(page, "cancel", { id: "cancel", class: "danger", question }, "Cancel"),
  ];
}
