import { h } from "../lib/dom.js";
import { refresh } from "../lib/refresh.js";
import { redraw } from "../lib/store.js";

const OUTCOME_MILLISECONDS = 15000;

/** A button that does something to a source and says how it went. `perform` resolves to a tone and a sentence. */
export function sourceAction(label, busyLabel, perform) {
  const states = new Map();

  async function run(source) {
    if (states.get(source)?.isBusy) return;
    states.set(source, { isBusy: true });
    redraw();
    const [tone, text] = await perform(source).catch((error) => ["bad", `Error: ${error.message}`]);
    states.set(source, { tone, text, until: Date.now() + OUTCOME_MILLISECONDS });
    redraw();
    refresh();
  }

  return (source) => {
    const { isBusy, tone, text, until } = states.get(source) ?? {};
    return h("div.action",
      h("span", { role: "status", class: tone }, Date.now() < until && text),
      // `disabled` would drop the focus.
      h("button", { "aria-disabled": isBusy && "true", onclick: () => run(source) }, isBusy ? busyLabel : label),
    );
  };
}
