import { h } from "../lib/dom.js";
import { countOf, number, sum } from "../lib/format.js";
import { card, empty } from "../parts/basics.js";
import { across, bar, chart, countScale, legend, timeScale } from "./frame.js";

const KINDS = {
  missing: "Missing from the index",
  stale: "Stale in the index",
  orphaned: "Gone from the source",
  altered: "Altered, same version",
};

const driftOf = (step, kinds = Object.keys(KINDS)) => sum(kinds.map((kind) => step[kind]));

export function driftCard(trends) {
  const steps = trends.drift;
  if (!steps.length) return card("Drift", null, empty("No sweep has looked for drift in this period."));
  const time = timeScale(trends);
  const { y, ticks } = countScale(Math.max(...steps.map((step) => driftOf(step))));
  const kinds = Object.keys(KINDS).filter((kind) => steps.some((step) => step[kind]));
  const [sweeps, failed] = ["sweeps", "failed"].map((name) => sum(steps.map((step) => step[name])));
  const found = sum(steps.map((step) => driftOf(step)));

  function column(step) {
    const x = time.x(step.at);
    const height = (count) => y(driftOf(step, kinds.slice(0, count)));
    const mark = step.failed ? "failed" : !driftOf(step) && "clean";
    return [
      kinds.map((kind, index) => step[kind] > 0 && bar(kind, x, 0.7 * time.width, height(index), height(index + 1))),
      mark && h("circle", { class: mark, cx: across(x), cy: "100%", r: step.failed ? 4 : 2.5 }),
    ];
  }

  const entries = ["clean", ...kinds, ...(failed ? ["failed"] : [])];
  return card("Drift", legend(...entries.map((name) => [name, name])),
    chart({
      label: "Changes that only a sweep found",
      xTicks: time.ticks,
      yTicks: ticks,
      marks: steps.map(column),
      points: steps.map((step) => ({
        x: time.x(step.at),
        title: time.title(step.at),
        rows: [
          ["Sweeps", `${number(step.sweeps)}${step.failed ? `, ${number(step.failed)} failed` : ""}`],
          ...(kinds.length ? kinds.map((kind) => [KINDS[kind], number(step[kind])]) : [["Drift", "none"]]),
        ],
      })),
    }),
    h("p.hint",
      `${countOf(sweeps, "sweep")} found ${found ? countOf(found, "change") : "nothing"} that no event had announced.`,
      failed > 0 && ` ${number(failed)} failed.`,
    ),
  );
}
