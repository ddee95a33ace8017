// One document: its timeline, who may read it, and the text that is served.

import { stageBar, STAGES } from "../charts/stages.js";
import { api } from "../lib/api.js";
import { h, submitted } from "../lib/dom.js";
import { countOf, dayAndSecond, duration } from "../lib/format.js";
import { go, principalsIn } from "../lib/route.js";
import { Resource } from "../lib/store.js";
import {
  ageBadge, badge, card, empty, facts, originalLink, placeOf, principalsField, problem, sourceLink,
} from "../parts/basics.js";

const STATE_TONES = { indexed: "good", pending: "warn", failed: "bad", withheld: "bad", deleted: "idle" };
const EVENT_TONES = { failed: "bad", withheld: "bad", block: "bad", revoked: "warn", deleted: "idle" };
const [LATEST_EVENTS, CHUNKS_SHOWN] = [100, 200];

const explanation = new Resource();
const content = new Resource();
let contentAt;

export const title = (route) => route.id ?? "Document";

export async function load({ source = "", id = "", as }) {
  const question = JSON.stringify([source, id]);
  await explanation.load(question, async () => {
    const found = await api.explain(source, id, principalsIn(as));
    // The text may be long, so it is fetched only when it may have changed.
    const now = JSON.stringify([question, found.state, found.version, found.freshness?.indexed_at]);
    if (now !== contentAt || !content.data) await content.load(question, () => api.document(source, id));
    contentAt = now;
    return { ...found, principals: principalsIn(as) };
  });
}

export function render(route, sources) {
  const { data: found, error } = explanation;
  const budget = sources.find(({ name }) => name === route.source)?.budget_seconds;
  const isServed = found?.freshness && found.state !== "deleted";
  return [
    h("p.crumbs", sourceLink(route.source), " / ", route.id),
    h("header.title",
      h("h1", (found && content.data?.title) || route.id),
      found && badge({ tone: STATE_TONES[found.state], label: found.state[0].toUpperCase() + found.state.slice(1) }),
      isServed && ageBadge(found.freshness, explanation.seconds, budget),
      found && originalLink(content.data?.url),
    ),
    error ? problem(error) : !found && empty("Loading…"),
    found?.reason && h("p.notice.bad", found.reason),
    found && h("div.cards.split", timeline(found.history), h("div.stack", about(found), access(found, route), text())),
  ];
}

function timeline(history) {
  if (!history.length) return card("Timeline", null, empty("Nothing has happened to it in the history that is kept."));
  const extent = history.length < LATEST_EVENTS ? "newest first" : `the latest ${LATEST_EVENTS}`;
  return card("Timeline", h("span.hint", extent),
    h("ol.timeline", history.toReversed().map(({ id, at, kind, summary, lag }) =>
      h("li", { key: id },
        h("span.dot", { class: EVENT_TONES[kind] ?? "good" }),
        h("p", summary),
        h("time", { datetime: at, title: at }, dayAndSecond(at)),
        lag && h("div.stages",
          stageBar(lag),
          h("ul.legend", STAGES.map(({ name }) =>
            lag[name] !== null && h("li", h("span.swatch", { class: name }), `${name} ${duration(lag[name])}`),
          )),
        ),
      ),
    )),
  );
}

function about({ freshness, version, checked_at: checked }) {
  return card("Details", null, facts(
    freshness && ["Verified", `${dayAndSecond(freshness.verified_at)}, by a ${freshness.verified_by}`],
    ["Last fetched", checked ? dayAndSecond(checked) : "never"],
    freshness?.modified_at && ["Modified", dayAndSecond(freshness.modified_at)],
    freshness?.indexed_at && ["Indexed", dayAndSecond(freshness.indexed_at)],
    version && ["Version", h("code", version)],
  ));
}

function access({ source, doc_id: id, readers, readers_from: origin, allowed, why, chain, principals }, route) {
  return card("Access", badge(allowed ? { tone: "good", label: "May read" } : { tone: "idle", label: "May not read" }),
    facts(
      ["Readers", readers.join(", ") || "nobody"],
      ["Set by", origin],
      principals.length > 0 && ["Checked as", principals.join(", ")],
      [allowed ? "Why" : "Why not", why],
      chain.length > 1 && ["Through", chain.join(" → ")],
    ),
    h("form.inline", { onsubmit: submitted(({ as }) => go("document", { source, id, as })) },
      principalsField("Check as", route.as),
      h("button", "Check"),
    ),
  );
}

function text() {
  const chunks = content.data?.chunks ?? [];
  if (content.error) return problem(content.error);
  return chunks.length > 0 && h("details.card.chunks",
    h("summary", `Indexed text, in ${countOf(chunks.length, "chunk")}`),
    chunks.slice(0, CHUNKS_SHOWN).map((chunk) =>
      h("div", h("p.hint", placeOf(chunk)), h("p.text", { dir: "auto" }, chunk.text)),
    ),
    chunks.length > CHUNKS_SHOWN && h("p.hint", `These are the first ${CHUNKS_SHOWN}.`),
  );
}
