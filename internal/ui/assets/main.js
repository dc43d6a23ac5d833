// Joins the parts: the address picks a page, the page names its sources, and each
// answer redraws it.

import { onToken } from "./core/api.js";
import { render } from "./core/dom.js";
import { listenForKeys } from "./core/keys.js";
import { follow } from "./core/live.js";
import { onRoute, route } from "./core/router.js";
import { pageAt } from "./pages/index.js";
import { shell } from "./parts/shell.js";
import { applyTheme } from "./parts/theme.js";

let page, live, pathname;

function draw() {
  const title = page.title(live.data);
  document.title = `${title} · Berth`;
  render(document.getElementById("app"), shell(page, live, pathname));
}

function open() {
  const moved = pathname !== location.pathname;
  const first = !pathname;
  pathname = location.pathname;
  page = pageAt(route());
  live?.stop();
  live = follow(page, moved ? undefined : live, draw);
  draw();
  if (moved && !first) {
    scrollTo(0, 0);
    document.querySelector("main").focus({ preventScroll: true });
  }
}

applyTheme();
listenForKeys();
onRoute(open);
onToken(() => {
  // What one token was shown must not outlive it.
  live.stop();
  live = undefined;
  render(document.getElementById("app"), []);
  open();
});
open();
// Ages go on growing while no answer comes.
setInterval(() => document.hidden || draw(), 1000);
