// Small pieces that several views use.

import { h } from "../lib/dom.js";
import { age } from "../lib/format.js";
import { linkTo } from "../lib/route.js";

export const badge = ({ tone, label }, title) => h("span.badge", { class: tone, title }, h("span.dot"), label);
export const empty = (text) => h("p.empty", text);
export const problem = (error, lead = "Error") =>
  h("p.notice.bad", { role: "alert" }, h("strong", `${lead}:`), " ", error.message);
export const sourceLink = (source) => h("a", { href: linkTo("source", { source }) }, source);
export const documentLink = (source, id, text = id, as = "") =>
  h("a", { href: linkTo("document", { source, id, as }) }, text);

export const card = (title, aside, ...content) =>
  h("section.card", { "aria-label": title }, h("header", h("h2", title), aside), content);

export const placeholders = (error, ...titles) =>
  titles.map((title) => card(title, null, empty(error ? "Not available." : "Loading…")));

/** Each is a label, a value, and optionally a tone. */
export const figures = (...items) =>
  h("dl.figures", items.map(([label, value, tone]) => h("div", h("dt", label), h("dd", { class: tone }, value))));

/** Each is a label and a value, or false to leave it out. */
export const facts = (...items) =>
  h("dl.facts", items.map((item) => item && h("div", h("dt", item[0]), h("dd", item[1]))));

export const field = (label, control) => h("label.field", h("span", label), control);

export const principalsField = (label, value = "") =>
  field(label, h("input", { name: "as", value, placeholder: "user:ana, group:sales", spellcheck: "false" }));

/** A source chooses its documents' addresses, and `javascript:` is one. */
export function originalLink(url) {
  if (!/^https?:\/\//i.test(url ?? "")) return null;
  return h("a.original", { href: url, target: "_blank", rel: "noopener noreferrer", title: url }, "Open original ↗");
}

/** An answer that has aged past the budget since it was given is no longer called fresh. */
export function ageBadge(freshness, secondsSince, budget = Infinity) {
  const seconds = freshness.age_seconds + secondsSince;
  const verified = `verified ${age(seconds)} ago`;
  const hasAged = freshness.age_seconds <= budget && seconds > budget;
  const [tone, label] = {
    fresh: hasAged ? ["idle", `Last ${verified}`] : ["good", `Fresh · ${verified}`],
    pending: ["warn", `Change pending · ${verified}`],
    stale: ["bad", `Stale · ${verified}`],
  }[freshness.state];
  return badge({ tone, label }, `By a ${freshness.verified_by} at ${freshness.verified_at}`);
}

export const placeOf = (chunk) =>
  [chunk.headings.join(" › "), ...Object.entries(chunk.location).map((entry) => entry.join(" "))]
    .filter(Boolean)
    .join(" · ");
