// Draws a message as a phone shows it. An image is only named, since the console loads nothing from other hosts.

import { h } from "./dom.js";
import { textAt } from "./draft-document.js";
import { icon } from "./icons.js";
import { prose } from "./parts.js";
import { count, platformName } from "./words.js";

const DAY = new Intl.DateTimeFormat("en", { weekday: "long", month: "long", day: "numeric" });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "short" });

export function notification(app, message) {
  const [title, body, image] = ["title", "body", "image"].map((key) => textAt(message, [key]));
  return h("div.notification",
    h("span.app-icon", { "aria-hidden": true }, app.charAt(0).toUpperCase()),
    h("div",
      h("p.spread.quiet", h("span", app), h("span", "now")),
      title && h("strong", { dir: "auto" }, title),
      body && h("p.body", { dir: "auto" }, body),
      !title && !body && h("p.quiet", message.silent ? "A silent push shows nothing." : "Your text appears here."),
      image && h("p.picture", icon("image"), h("span", image))));
}

export function phone(app, message) {
  const now = new Date();
  return h("div.phone",
    h("p.clock", { "aria-hidden": true },
      h("span", DAY.format(now)),
      CLOCK.format(now)),
    notification(app, message));
}

// How much of the provider's limit a sample of the daemon's uses.
export function sizeOf({ bytes, bytes_left: left, platform, error }) {
  const words = left < 0 ? `${count(-left)} bytes too long` : `${count(left)} bytes left`;
  return h("div.size",
    left !== null && h("progress", { class: left < 0 && "over", max: bytes + left, value: bytes, "aria-label": "Size of the push" }),
    left !== null && h("p.quiet", h("strong", words), ` for ${platformName(platform)}`),
    error && left >= 0 && h("p.error", "This user would get nothing: ", prose(error)));
}
