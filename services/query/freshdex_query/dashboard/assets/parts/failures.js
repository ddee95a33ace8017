// A source's documents that failed or are being retried.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { countOf, number } from "../lib/format.js";
import { Resource, sourceNamed } from "../lib/store.js";
import { sourceAction } from "./action.js";
import { badge, card, documentLink, problem } from "./basics.js";

const STATES = { pending: { tone: "warn", label: "Retrying" }, withheld: { tone: "bad", label: "Withheld" } };
const FAILED = { tone: "bad", label: "Failed" };
const IN_STATUS = 20;

const page = new Resource();
let expanded = null;
let retried = null;

const retryButton = sourceAction("Retry all", "Retrying…", async (source) => {
  retried = source;
  return ["", `Trying ${countOf((await api.retry(source)).retried, "document")} again.`];
});

export async function loadFailures(name) {
  if (name !== retried) retried = null;
  if (name === expanded && sourceNamed(name)) await page.load(name, () => api.failures(name));
}

function expand(name) {
  expanded = name;
  loadFailures(name);
}

export function failuresCard({ name, failures: first }) {
  // After a retry the card stays, to show that it worked.
  if (!first.length) return name === retried && card("Failures", null, h("p.good", "No failures are left."));
  const all = name === expanded ? page : {};
  const failures = all.data?.failures ?? first;
  return card("Failures", retryButton(name),
    h("ul.failures", failures.map(({ id, state, reason }) =>
      h("li", { key: id }, badge(STATES[state] ?? FAILED), documentLink(name, id), h("span.reason", reason)),
    )),
    all.error && problem(all.error),
    name !== expanded && first.length >= IN_STATUS && h("button.plain", { onclick: () => expand(name) }, "Show more"),
    all.data?.next && h("p.hint", `These are the first ${number(failures.length)}. The API lists them all.`),
  );
}
