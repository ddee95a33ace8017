// The trends of all sources as one. That takes a request for each, so they go one at a time and not at every refresh.

import { api } from "./api.js";
import { Resource } from "./store.js";

const [SHORTEST_REST, REST_PER_WORK] = [15000, 19];

export const combined = new Resource();

let round = {};

export async function loadCombined(names, hours) {
  if (round.hours === hours && Date.now() < round.restsUntil) return;
  const [mine, started] = [{ hours, restsUntil: Infinity }, Date.now()];
  round = mine;
  await combined.load(hours, async () => {
    const all = [];
    for (const name of names) if (round === mine) all.push(await api.trends(name, hours));
    const { since, until, step_seconds } = all.at(-1);
    const isInPeriod = ({ at }) => Date.parse(at) >= Date.parse(since);
    const steps = (kind) => merge(all.flatMap((one) => one[kind]).filter(isInPeriod));
    return { since, until, step_seconds, lag: steps("lag"), drift: steps("drift") };
  });
  mine.restsUntil = combined.error ? 0 : Date.now() + Math.max(SHORTEST_REST, REST_PER_WORK * (Date.now() - started));
}

/** Counts add up. Percentiles do not, so a step has those of its slowest source. */
function merge(steps) {
  const byTime = new Map();
  for (const { at, ...figures } of steps) {
    const merged = byTime.get(at) ?? { at };
    for (const [name, value] of Object.entries(figures)) {
      const before = merged[name] ?? 0;
      merged[name] = name === "p50" || name === "p99" ? Math.max(before, value) : before + value;
    }
    byTime.set(at, merged);
  }
  return [...byTime.values()].sort((one, other) => Date.parse(one.at) - Date.parse(other.at));
}
