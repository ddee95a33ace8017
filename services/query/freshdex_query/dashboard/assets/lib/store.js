// What the service has answered, and when to draw it.

export const changes = new EventTarget();
export const redraw = () => changes.dispatchEvent(new Event("change"));

/** The latest answer to one question. An answer never outlives a failure to renew it, or a change of question. */
export class Resource {
  data = null;
  error = null;
  #question;
  #askedAt = 0;
  #calls = 0;

  async load(question, fetchAnswer) {
    const [call, askedAt] = [++this.#calls, Date.now()];
    if (question !== this.#question) {
      [this.#question, this.data, this.error] = [question, null, null];
      redraw();
    }
    const outcome = await fetchAnswer().then(
      (data) => ({ data, error: null }),
      (error) => ({ data: null, error }),
    );
    if (call !== this.#calls) return;
    Object.assign(this, outcome);
    if (outcome.data) this.#askedAt = askedAt;
    redraw();
  }

  /** Since the last answered request was sent, or null. Ages are shown with this added, so that they never flatter. */
  get seconds() {
    return this.#askedAt ? Math.max(0, Date.now() - this.#askedAt) / 1000 : null;
  }
}

export const status = new Resource();

/** A source's status, with its name and alerts, and its age as of now. */
export function sourceNamed(name) {
  if (!status.data || !Object.hasOwn(status.data.sources, name)) return null;
  const source = status.data.sources[name];
  const age = source.oldest_age_seconds === null ? null : source.oldest_age_seconds + status.seconds;
  return { ...source, name, age, alerts: status.data.alerts.filter((alert) => alert.source === name) };
}

export const allSources = () => Object.keys(status.data?.sources ?? {}).map(sourceNamed);
