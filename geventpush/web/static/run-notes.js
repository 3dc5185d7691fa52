// Says why a run waits or went wrong, and what to do about it.

import { h } from "./dom.js";
import { note, prose } from "./parts.js";
import { controlButton } from "./run-buttons.js";
import { moment } from "./words.js";

export function notes(page) {
  const { run } = page;
  const holds = Object.entries(run.holds);
  const isOnlyHeld = holds.some(([, why]) => run.reason?.includes(why));
  const question = { title: `Override the hold on ${run.id}?`, text: "If the settings are wrong, every device that the provider refuses will fail.", button: "Override", isDangerous: true };
  return h("div.notes", { id: "notes", "aria-live": "polite" },
    holds.map(([provider, why]) => note("bad", prose(`${provider} is held. ${why}`))),
    holds.length > 0 && h("div", controlButton(page, "resume", { id: "force", question, query: { force: true } }, "Override the hold")),
    Object.entries(run.outages).map(([name, why]) => note("warn", prose(`Waiting for ${name}. ${why}`))),
    run.reason && !isOnlyHeld && note("warn", prose(run.reason)),
    run.waiting_until && note("info", `The next devices are due at ${moment(run.waiting_until)}.`),
    run.deferred_until && note("info", `Some devices wait for their quiet hours to end, the last until ${moment(run.deferred_until)}.`));
}
