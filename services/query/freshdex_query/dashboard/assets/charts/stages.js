import { h } from "../lib/dom.js";
import { sum } from "../lib/format.js";

export const STAGES = [
  { name: "trigger", label: "Trigger", meaning: "until noticed" },
  { name: "detection", label: "Detection", meaning: "until fetched" },
  { name: "processing", label: "Processing", meaning: "until embedded" },
  { name: "visibility", label: "Visibility", meaning: "until searchable" },
];

/** Always shown beside its numbers. */
export function stageBar(seconds) {
  const total = sum(STAGES.map(({ name }) => seconds[name] ?? 0));
  return h("div.meter", STAGES.map(({ name }) =>
    seconds[name] > 0 && h("span", { class: name, "--share": (100 * seconds[name]) / total }),
  ));
}
