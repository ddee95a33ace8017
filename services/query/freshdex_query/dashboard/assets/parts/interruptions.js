// What takes the place of a view while there is no status to show.

import { key } from "../lib/api.js";
import { h, submitted } from "../lib/dom.js";
import { age } from "../lib/format.js";
import { refresh } from "../lib/refresh.js";
import { status } from "../lib/store.js";
import { field, problem } from "./basics.js";

export function keyPrompt(error) {
  const unlock = submitted(({ secret }) => {
    key.set(secret.trim());
    refresh();
  });
  const refusal = error.status === 401 ? error.hadKey && { message: "that key was not accepted" } : error;
  return h("form.card.interruption", { onsubmit: unlock },
    h("h1", "Enter an admin key"),
    h("p", "The dashboard needs a key or token with admin scope. It is kept in this tab only, until you close it."),
    field("Admin key", h("input", { name: "secret", type: "password", required: true, autofocus: true })),
    refusal && problem(refusal, "Refused"),
    h("button.primary", "Open the dashboard"),
  );
}

export function unreachable(error) {
  return h("section.card.interruption.bad",
    h("div", { role: "alert" },
      h("h1", error.status ? "freshdex cannot report its status" : "freshdex cannot be reached"),
      h("p", `Nothing is known about how fresh the index is, because ${error.message}.`),
    ),
    h("p", status.seconds !== null && `It last answered ${age(status.seconds)} ago. `, "This page keeps trying."),
    h("button", { onclick: refresh }, "Try now"),
  );
}
