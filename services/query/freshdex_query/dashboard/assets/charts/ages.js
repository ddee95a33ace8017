import { h } from "../lib/dom.js";
import { age, number, percent } from "../lib/format.js";
import { card, empty } from "../parts/basics.js";
import { bar, chart, countScale } from "./frame.js";

const short = (seconds) => age(seconds).replace(" ", "").replace("min", "m");

/** The API's buckets are cumulative, and leave out the oldest. */
function buckets({ ages, documents }) {
  return [...ages, { up_to_seconds: null, documents }].map((bucket, index) => ({
    x: (index + 0.5) / (ages.length + 1),
    from: ages[index - 1]?.up_to_seconds ?? 0,
    to: bucket.up_to_seconds,
    count: bucket.documents - (ages[index - 1]?.documents ?? 0),
  }));
}

function title({ from, to }) {
  if (to === null) return `Over ${age(from)} ago`;
  return from ? `${age(from)} to ${age(to)} ago` : `Within ${age(to)}`;
}

export function agesCard(source) {
  if (!source.documents) return card("Ages", null, empty("No documents are being served."));
  const all = buckets(source);
  const { y, ticks } = countScale(Math.max(...all.map(({ count }) => count)));
  return card("Ages", h("span.hint", "documents in each band"),
    chart({
      label: "Served documents by the time since they were verified",
      xTicks: all.map(({ x, from, to }) => [x, to === null ? `>${short(from)}` : short(to)]),
      yTicks: ticks,
      // One old document among a million must still show.
      marks: all.filter(({ count }) => count).map(({ x, from, count }) =>
        bar(from < source.budget_seconds ? "young" : "old", x, 0.7 / all.length, 0, Math.max(y(count), 0.02)),
      ),
      points: all.map((bucket) => ({
        x: bucket.x,
        title: title(bucket),
        rows: [["Documents", number(bucket.count)], ["Share", percent(bucket.count / source.documents)]],
      })),
    }),
  );
}
