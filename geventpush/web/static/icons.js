// The console's line icons, each a path in a square of 24.

import { h } from "./dom.js";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18";
const PATHS = {
  back: "m14 6-6 6 6 6",
  bad: `${RING}M12 8v5m0 3v.1`,
  calendar: "M4 6h16v14H4zM4 11h16M8 3v5m8-5v5",
  close: "m6 6 12 12M18 6 6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  daemon: "M4 4h16v6H4zM4 14h16v6H4zM8 7v.1M8 17v.1",
  edit: "m4 20 1-5L16 4l4 4L9 19zM13 7l4 4",
  good: `${RING}M8 12l3 3 5-6`,
  history: `${RING}M12 7v5l3 2`,
  image: "M4 5h16v14H4zM4 16l5-5 4 4 2-2 5 5M15.5 9v.1",
  info: `${RING}M12 11v5m0-8v.1`,
  link: "M10 14a4 4 0 0 0 6 0l3-3a4 4 0 0 0-6-6l-1 1m2 4a4 4 0 0 0-6 0l-3 3a4 4 0 0 0 6 6l1-1",
  menu: "M4 7h16M4 12h16M4 17h16",
  pause: "M9 6v12m6-12v12",
  play: "M8 5v14l11-7z",
  plus: "M12 5v14M5 12h14",
  repeat: "M4 12a8 8 0 0 1 14-5l2 2m0-5v5h-5M20 12a8 8 0 0 1-14 5l-2-2m0 5v-5h5",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14m5 12 4 4",
  send: "M21 3 3 10l7 4 4 7zM10 14l5-5",
  user: "M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8M4 20c1-3 4-5 8-5s7 2 8 5",
  warn: "M12 4 3 20h18zM12 10v4m0 3v.1",
};

export const icon = (name) => h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, h("path", { d: PATHS[name] }));
