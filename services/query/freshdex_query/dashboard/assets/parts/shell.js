// What surrounds every view.

import { key } from "../lib/api.js";
import { h, submitted } from "../lib/dom.js";
import { age } from "../lib/format.js";
import { healthOf } from "../lib/health.js";
import { isLate } from "../lib/refresh.js";
import { go, linkTo } from "../lib/route.js";
import { status } from "../lib/store.js";

const LIVE_SECONDS = 10;

export function header(route) {
  const isLocked = status.error?.needsKey;
  return h("header.top",
    h("button.skip", { onclick: () => document.querySelector("main").focus() }, "Skip to content"),
    h("a.brand", { href: linkTo("") }, h("img", { src: "assets/icon.svg", alt: "" }), "freshdex"),
    !isLocked && searchBox(route),
    h("div.session",
      !isLocked && connection(),
      !isLocked && key.get() && h("button.plain", { onclick: forgetKey }, "Forget key"),
    ),
  );
}

function searchBox(route) {
  const { view, q = "", ...options } = route.view === "search" ? route : {};
  return h("form.search", { role: "search", onsubmit: submitted((typed) => go("search", { ...typed, ...options })) },
    h("input", {
      id: "query", name: "q", type: "search", value: q, required: true, maxlength: 8000, autocomplete: "off",
      placeholder: "Search the index", "aria-label": "Search the index", "aria-keyshortcuts": "/",
    }),
    h("kbd", { "aria-hidden": "true" }, "/"),
  );
}

function connection() {
  const say = (tone, text) => h("span.connection", { class: tone }, h("span.dot"), text);
  if (status.error) return say("bad", "No status");
  if (!status.data) return say("idle", "Connecting…");
  if (isLate()) return say("warn", `Waiting · as of ${age(status.seconds)} ago`);
  return status.seconds < LIVE_SECONDS ? say("good", "Live") : say("idle", `As of ${age(status.seconds)} ago`);
}

/** Reloads, so that nothing which the key opened stays in the page. */
function forgetKey() {
  key.forget();
  location.reload();
}

export function sidebar(sources, route) {
  const current = (isCurrent) => ({ "aria-current": isCurrent && "page" });
  const alerts = sources.flatMap((source) => source.alerts).length;
  return h("nav.sidebar", { "aria-label": "Sources" },
    h("a", { href: linkTo("", { range: route.range }), ...current(!route.view) },
      h("span.name", "Overview"),
      alerts > 0 && h("span.count", { title: "Alerts" }, alerts),
    ),
    h("p", h("span", "Sources"), h("span", "Oldest")),
    sources.map((source) => {
      const { tone, label } = healthOf(source);
      const href = linkTo("source", { source: source.name, range: route.range });
      const isCurrent = route.view === "source" && route.source === source.name;
      return h("a", { key: source.name, href, title: `${source.name}: ${label}`, ...current(isCurrent) },
        h("span.dot", { class: tone, role: "img", "aria-label": label }),
        h("span.name", source.name),
        h("small", source.age === null ? "–" : age(source.age)),
      );
    }),
  );
}
