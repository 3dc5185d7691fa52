// Runs what a button asks for: one action at a time, after a question if need be, and with a word on what came of it.

import { h, redraw } from "./dom.js";
import { refresh } from "./reading.js";
import { state } from "./state.js";

// A page stays busy for this long, so that the second half of a double click does nothing.
const LEAST_BUSY_MS = 600;
const TOAST_MS = 6000;

// Opens the dialog, and resolves to whether the person agreed. `text` is any child.
export function ask({ title, text, button, isDangerous = false }) {
  return new Promise((resolve) => {
    const answer = (isAgreed) => {
      state.question = null;
      resolve(isAgreed);
    };
    state.question = { title, text, button, isDangerous, answer };
    redraw();
  });
}

function toast(text) {
  const shown = (state.toast = { text });
  redraw();
  setTimeout(() => {
    if (state.toast === shown) state.toast = null;
    redraw();
  }, TOAST_MS);
}

// Runs `work`, and reads the screen again. A text that it returns is shown in passing.
// Its error becomes `page.refusal`, which the shell shows as "Could not NAME".
export async function act(page, name, work) {
  if (page.busy) return;
  Object.assign(page, { busy: name, refusal: null });
  redraw();
  const rest = new Promise((resolve) => setTimeout(resolve, LEAST_BUSY_MS));
  try {
    const outcome = await work();
    if (typeof outcome === "string") toast(outcome);
  } catch (error) {
    if (error instanceof TypeError) reportError(error);
    if (error.status !== 401) page.refusal = Object.assign(error, { action: name });
    redraw();
  }
  await rest;
  // A daemon that hangs must not keep the buttons busy for a second wait.
  if (state.page === page && !page.refusal) await refresh();
  page.busy = null;
  redraw();
}

// A button that runs `work` by `act`. `name` completes "Could not ...", and `question` is as for `ask`.
// It is `aria-disabled` while the page is busy, since a `disabled` one would lose the focus.
export function actionButton(page, { name, work, question, ...props }, ...children) {
  const onclick = async (event) => {
    if (page.busy || event.detail > 1) return;
    if (!question || (await ask(question))) await act(page, name, work);
  };
  return h("button", { type: "button", ...props, onclick, "aria-disabled": Boolean(page.busy), "aria-busy": page.busy === name }, children);
}
