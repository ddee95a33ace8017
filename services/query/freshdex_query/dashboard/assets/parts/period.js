// The period that charts cover. It is part of the address.

import { h } from "../lib/dom.js";
import { linkTo } from "../lib/route.js";

const HOURS = new Map([["15m", 0.25], ["1h", 1], ["24h", 24], ["7d", 168], ["30d", 720]]);

const rangeOf = (route) => (HOURS.has(route.range) ? route.range : "24h");

export const hoursOf = (route) => HOURS.get(rangeOf(route));

export function periodBar(route, caption) {
  return h("header.period",
    h("p", caption),
    h("nav.segments", { "aria-label": "Period" }, [...HOURS.keys()].map((range) => {
      const href = linkTo(route.view, { source: route.source, range });
      return h("a", { href, "aria-current": range === rangeOf(route) && "true" }, range);
    })),
  );
}
