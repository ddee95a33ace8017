// One word for how a source is doing: the worst that applies.

const alerted = (...names) => (source) => source.alerts.some((alert) => names.includes(alert.name));

export const isOverBudget = (source) => source.stale > 0;

const STATES = [
  ["bad", "Unreadable", alerted("unhealthy")],
  ["bad", "Missing events", alerted("drift", "no_events")],
  ["bad", "Not swept", alerted("sweeps")],
  ["bad", "Lagging", alerted("lag")],
  ["bad", "Over budget", isOverBudget],
  ["bad", "Withholding", alerted("withheld")],
  ["warn", "Paused", (source) => source.paused],
  ["warn", "Throttled", (source) => source.throttled_until],
  ["warn", "Has failures", (source) => source.failures.length],
  ["busy", "Indexing", (source) => !source.listed_at || (source.pending && source.coverage < 0.95)],
  ["good", "Healthy", () => true],
];

export function healthOf(source) {
  const rank = STATES.findIndex(([, , applies]) => applies(source));
  return { tone: STATES[rank][0], label: STATES[rank][1], rank };
}

export const worstFirst = (sources) => sources.toSorted((one, other) => healthOf(one).rank - healthOf(other).rank);
