// Asks again and again, but never keeps the service busy for more than a tenth of the time.

import { status } from "./store.js";

const [SHORTEST, LONGEST, REST_PER_WORK] = [3000, 60000, 9];

let work, timer;
let rounds = 0;
let dueAt = Infinity;

export function keepRefreshing(load) {
  work = load;
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  refresh();
}

export async function refresh() {
  clearTimeout(timer);
  const [round, started] = [++rounds, Date.now()];
  dueAt = Math.min(dueAt, started);
  try {
    await work();
  } finally {
    if (round === rounds) rest(Date.now() - started);
  }
}

function rest(worked) {
  const isIdle = document.hidden || status.error?.needsKey;
  const pause = isIdle ? LONGEST : Math.min(LONGEST, Math.max(SHORTEST, REST_PER_WORK * worked));
  dueAt = Date.now() + pause;
  timer = setTimeout(refresh, pause);
}

/** Whether an answer is taking long enough to say so. */
export const isLate = () => Date.now() - dueAt > SHORTEST;
