// The console's entry point.

import { mount } from "./dom.js";
import { keepReading } from "./reading.js";
import { visit } from "./router.js";
import { NOT_FOUND, SCREENS } from "./screens.js";
import { signInByAddress } from "./session.js";
import { shell } from "./shell.js";

visit(SCREENS, NOT_FOUND);
mount(document.getElementById("console"), shell);
signInByAddress().finally(keepReading);

addEventListener("hashchange", () => {
  visit(SCREENS, NOT_FOUND);
  scrollTo(0, 0);
  // Once the new screen is drawn, a keyboard and a screen reader start at its title.
  queueMicrotask(() => document.querySelector("#screen h1")?.focus({ preventScroll: true }));
});
