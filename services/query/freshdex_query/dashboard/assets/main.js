// Picks the view that the address names, keeps its answers fresh, and draws it.

import { api } from "./lib/api.js";
import { h, patch } from "./lib/dom.js";
import { isLate, keepRefreshing, refresh } from "./lib/refresh.js";
import { currentRoute } from "./lib/route.js";
import { allSources, changes, status } from "./lib/store.js";
import { keyPrompt, unreachable } from "./parts/interruptions.js";
import { header, sidebar } from "./parts/shell.js";
import * as documentView from "./views/document.js";
import * as overview from "./views/overview.js";
import * as search from "./views/search.js";
import * as source from "./views/source.js";

// A view has `title` and `render`. Its `load` runs at every refresh, and its `enter` once for each visit.
const VIEWS = new Map([["source", source], ["search", search], ["document", documentView]]);

let sources = [];
let isEntered = false;

function locate() {
  const route = currentRoute();
  if (VIEWS.has(route.view)) return [VIEWS.get(route.view), route];
  const { range } = route;
  if (sources.length === 1) return [source, { view: "source", source: sources[0].name, range }];
  return [overview, { view: "", range }];
}

async function loadView() {
  const [view, route] = locate();
  if (!isEntered) view.enter?.(route);
  isEntered = true;
  await view.load?.(route);
}

async function load() {
  // A view need not wait for the status, once that has shown the service to be there.
  const early = status.data && loadView();
  await status.load("status", api.status);
  if (status.error?.needsKey) isEntered = false;
  await (early ?? (status.data && loadView()));
}

function draw() {
  if (status.data) sources = allSources();
  const [view, route] = locate();
  const { data, error } = status;
  const mark = error && !error.needsKey ? "(!) " : data?.alerts.length ? `(${data.alerts.length}) ` : "";
  document.title = `${mark}${view.title(route)} · freshdex`;
  patch(document.getElementById("app"), [
    header(route),
    error ? (error.needsKey ? keyPrompt(error) : unreachable(error)) : null,
    // Hidden and not removed, so that what was typed is still there when the service is back.
    h("div.page", { hidden: !data, class: isLate() ? "outdated" : "" },
      sources.length > 1 && sidebar(sources, route),
      h("main", { tabindex: -1, key: `${route.view} ${route.view === "search" || route.source}` },
        view.render(route, sources),
      ),
    ),
  ]);
}

addEventListener("hashchange", () => {
  const before = document.querySelector("main");
  isEntered = false;
  refresh();
  draw();
  const main = document.querySelector("main");
  if (main === before) return;
  scrollTo(0, 0);
  if (!document.activeElement.matches("input, nav a")) main.focus({ preventScroll: true });
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
  const box = document.getElementById("query");
  event.preventDefault();
  box?.focus();
  box?.select();
});

changes.addEventListener("change", draw);
setInterval(() => document.hidden || draw(), 1000);
keepRefreshing(load);
