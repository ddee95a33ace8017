import { h } from "../lib/dom.js";
import { duration, number } from "../lib/format.js";
import { card, empty } from "../parts/basics.js";
import { across, chart, legend, timeScale, up } from "./frame.js";

const TICKS = [0.001, 0.01, 0.1, 1, 10, 60, 600, 3600, 86400, 604800];

/** Logarithmic, since a change takes milliseconds and its budget may be a day. */
function secondsScale(values) {
  const low = TICKS.findLast((tick) => tick <= Math.min(...values)) ?? TICKS[0];
  const high = TICKS.find((tick) => tick > low && tick >= Math.max(...values)) ?? Math.max(...values);
  const y = (seconds) => Math.log(Math.max(seconds, low) / low) / Math.log(high / low);
  return { y, ticks: TICKS.filter((tick) => low <= tick && tick <= high).map((tick) => [y(tick), duration(tick)]) };
}

/** Without a budget, the trends are those of several sources. */
export function lagCard(trends, budget) {
  const steps = trends.lag;
  if (!steps.length) return card("Lag", null, empty("No changes in this period. Edit a document to see its lag here."));
  const time = timeScale(trends);
  const { y, ticks } = secondsScale(steps.flatMap((step) => [step.p50, step.p99]).concat(budget ?? []));

  const series = (name) => steps.map((step, index) => {
    const before = steps[index - 1];
    const isJoined = before && time.x(step.at) - time.x(before.at) < 1.5 * time.width;
    const [[x1, y1], [cx, cy]] = [before ?? step, step].map((one) => [across(time.x(one.at)), up(y(one[name]))]);
    const isLate = name === "p99" && step.late > 0;
    return [
      isJoined && h("line.series", { class: name, x1, y1, x2: cx, y2: cy }),
      h("circle", { class: isLate ? "late" : name, cx, cy, r: isLate ? 4 : 2.5 }),
    ];
  });

  const late = steps.some((step) => step.late) ? [["late", "late"]] : [];
  return card("Lag", legend(["p50", "median"], ["p99", "99th percentile"], ...late),
    chart({
      label: "Time from a change until it was searchable",
      xTicks: time.ticks,
      yTicks: ticks,
      marks: [
        budget && [
          h("line.budget", { x1: 0, x2: "100%", y1: up(y(budget)), y2: up(y(budget)) }),
          h("text.budget", { x: 4, y: up(y(budget)), dy: 13 }, `${duration(budget)} budget`),
        ],
        series("p99"),
        series("p50"),
      ],
      points: steps.map((step) => ({
        x: time.x(step.at),
        title: time.title(step.at),
        rows: [
          ["Median", duration(step.p50)],
          ["99th percentile", duration(step.p99)],
          ["Changes", number(step.changes)],
          ["Late", number(step.late)],
        ],
      })),
    }),
    h("p.hint", `Time from a change until it was searchable${budget ? "" : ", in the slowest source"}.`),
  );
}
