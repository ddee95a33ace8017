// Where a source's time and embeddings go, and what is waiting.

import { stageBar, STAGES } from "../charts/stages.js";
import { h } from "../lib/dom.js";
import { age, countOf, dayAndSecond, duration, number, percent, sum } from "../lib/format.js";
import { status } from "../lib/store.js";
import { card, empty, facts } from "./basics.js";

export function stagesCard({ stages }) {
  const isTimed = STAGES.some(({ name }) => stages[name] !== null);
  return card("Where the time goes", isTimed && h("span.hint", "on average"),
    isTimed
      ? [stageBar(stages), facts(...STAGES.map(({ name, label, meaning }) => [
        [h("span.swatch", { class: name }), label, h("small", meaning)],
        stages[name] === null ? "unknown" : duration(stages[name]),
      ]))]
      : empty("No change has been timed in this period."),
  );
}

export function embeddingsCard({ embeddings_spent: spent, embeddings_saved: saved, amplification, backfilled }) {
  const part = (name, share) => share > 0 && h("span", { class: name, "--share": share });
  const budget = status.data?.embedding_budget;
  return card("Embeddings", spent + saved > 0 && h("span.hint", `${percent(saved / (spent + saved))} saved`),
    spent + saved > 0
      ? [
        h("div.meter", part("spent", spent), part("saved", saved)),
        facts(
          [[h("span.swatch.spent"), "Spent", h("small", "chunks embedded")], number(spent)],
          [[h("span.swatch.saved"), "Saved", h("small", "chunks reused")], number(saved)],
          [["Amplification", h("small", "of words edited")],
            amplification === null ? "–" : `${amplification.toFixed(1)}×`],
          [["Backfilled", h("small", "documents")], number(backfilled)],
        ),
      ]
      : empty("Nothing was embedded in this period."),
    budget && h("p.hint",
      `All sources have spent ${number(budget.spent)} of ${number(budget.tokens_per_hour)} tokens an hour.`,
    ),
  );
}

export function sweepCard({ last_sweep: sweep, sweep_interval_seconds: interval, unsupported }) {
  const aside = h("span.hint", `every ${duration(interval)}`);
  if (!sweep) return card("Last sweep", aside, empty("The first sweep has not ended yet."));
  const drift = sum([sweep.missing, sweep.stale, sweep.orphaned, sweep.altered]);
  return card("Last sweep", aside,
    facts(
      ["Began", dayAndSecond(sweep.started_at)],
      ["Listed", `${countOf(sweep.listed, "document")} in ${duration(sweep.seconds)}`],
      ["Drift", sweep.first ? "none: first index" : drift ? countOf(drift, "document") : "none"],
      ["Unsupported files", number(unsupported)],
    ),
    sweep.problem && h("p.notice.bad", sweep.problem),
  );
}

export function lanesLine({ lanes }) {
  const waiting = lanes.filter((lane) => lane.depth).map(({ stage, lane, depth, oldest_seconds: oldest }) =>
    `${number(depth)} to ${stage === "observe" ? "fetch" : "publish"} (${lane}, oldest ${age(oldest)})`,
  );
  return waiting.length ? `Waiting: ${waiting.join(", ")}.` : "Nothing is waiting.";
}
