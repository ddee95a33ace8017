// Axes, and the readout that follows the pointer or the arrow keys. Positions are percentages, so a chart fits any
// width without being measured, and its text is never stretched.

import { h } from "../lib/dom.js";
import { day, dayAndMinute, minute, number, second } from "../lib/format.js";
import { redraw } from "../lib/store.js";

const TIME_TICKS = [1, 5, 15, 60, 180, 360, 1440, 2880, 10080].map((minutes) => minutes * 60000);
const [HOUR, DAY] = [3600000, 86400000];

let pointed = {};

export const across = (share) => `${(100 * share).toFixed(3)}%`;
export const up = (share) => across(1 - share);

export const legend = (...entries) =>
  h("ul.legend", entries.map(([name, label]) => h("li", h("span.swatch", { class: name }), label)));

/** Ticks are `[share, label]`. Points are `{x, title, rows}`, from left to right, and a row is `[label, value]`. */
export function chart({ label, xTicks, yTicks, marks, points }) {
  const index = pointed.label === label ? points.findIndex((point) => point.title === pointed.title) : -1;
  const active = points[index];
  const described = active ?? points.at(-1);

  function show(point) {
    if (point === active) return;
    pointed = { label, title: point?.title };
    redraw();
  }
  function follow(event) {
    const box = event.currentTarget.getBoundingClientRect();
    const distance = (point) => Math.abs(box.left + point.x * box.width - event.clientX);
    show(points.reduce((best, point) => (distance(point) < distance(best) ? point : best)));
  }
  function step(event) {
    const to = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: Infinity }[event.key];
    if (event.key === "Escape") show();
    if (to === undefined) return;
    event.preventDefault();
    show(points[Math.max(0, Math.min(points.length - 1, to))]);
  }

  return h("div.chart",
    {
      tabindex: 0, role: "slider", "aria-label": label,
      "aria-valuemin": 0, "aria-valuemax": points.length - 1, "aria-valuenow": points.indexOf(described),
      "aria-valuetext": [described.title, ...described.rows.map((row) => row.join(" "))].join(", "),
      onpointermove: follow, onpointerdown: follow, onkeydown: step, onfocus: () => show(described),
      onpointerleave: (event) => event.pointerType === "mouse" && show(),
      // Also sent while a view is being replaced, which is no time to draw.
      onblur: () => queueMicrotask(() => pointed.label === label && show()),
    },
    h("svg", { "aria-hidden": "true" },
      yTicks.map(([y, text]) => [
        h("line.grid", { x1: 0, x2: "100%", y1: up(y), y2: up(y) }),
        h("text.y", { x: -8, y: up(y), dy: "0.32em" }, text),
      ]),
      xTicks.map(([x, text]) => h("text.x", { x: across(x), y: "100%", dy: 20 }, text)),
      active && h("line.cursor", { x1: across(active.x), x2: across(active.x), y1: 0, y2: "100%" }),
      marks,
    ),
    active && h("div.readout", { "--x": across(active.x), class: active.x > 0.5 ? "leftward" : "" },
      h("strong", active.title),
      active.rows.map(([name, value]) => h("div", h("span", name), h("b", value))),
    ),
  );
}

/** From zero to a round number. */
export function countScale(most) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(1, most / 4)));
  const step = [1, 2, 5, 10].map((factor) => factor * magnitude).find((size) => 4 * size >= most);
  const steps = Math.max(2, Math.ceil(most / step));
  const label = (count) => (count < 10000 ? number(count) : count.toLocaleString("en", { notation: "compact" }));
  return {
    y: (count) => count / (steps * step),
    ticks: Array.from({ length: steps + 1 }, (_, index) => [index / steps, label(index * step)]),
  };
}

/** For the steps of a source's trends, with ticks at round local times. */
export function timeScale({ since, until, step_seconds: seconds }) {
  const [start, step] = [Date.parse(since), seconds * 1000];
  const span = (Math.floor((Date.parse(until) - start) / step) + 1) * step;
  const every = TIME_TICKS.find((size) => span / size <= 5) ?? TIME_TICKS.at(-1);
  const offset = new Date(until).getTimezoneOffset() * 60000;
  const ticks = [];
  for (let at = Math.ceil((start - offset) / every) * every + offset; at < start + span; at += every) {
    // Midday names the right day on both sides of a change of the clocks.
    ticks.push([(at - start) / span, every < DAY ? minute(at) : day(at + DAY / 2)]);
  }
  const [from, to] = span > 2 * HOUR ? [dayAndMinute, minute] : [second, second];
  return {
    ticks,
    width: step / span,
    x: (at) => (Date.parse(at) + step / 2 - start) / span,
    title: (at) => `${from(at)} – ${to(Date.parse(at) + step)}`,
  };
}

export const bar = (name, x, width, from, to) =>
  h("rect", { class: name, x: across(x - width / 2), width: across(width), y: up(to), height: across(to - from) });
