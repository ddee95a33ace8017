// Calls to the service. Paths are relative, so a proxy may put the page under a prefix.

const KEY = `freshdex key for ${location.pathname}`;
const PATIENCE_SECONDS = 30;

export class ApiError extends Error {
  /** `status` is 0 when no answer came. */
  constructor(status, message, hadKey = false) {
    super(message);
    Object.assign(this, { status, hadKey });
  }

  get needsKey() {
    return this.status === 401 || this.status === 403;
  }
}

export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (secret) => sessionStorage.setItem(KEY, secret),
  forget: () => sessionStorage.removeItem(KEY),
};

async function call(path, body, seconds = PATIENCE_SECONDS) {
  const headers = {};
  // A header holds bytes, and a key may hold any character.
  if (key.get()) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key.get()))}`;
  if (body) headers["Content-Type"] = "application/json";
  let response, text;
  try {
    response = await fetch(`v1/${path}`, {
      method: body ? "POST" : "GET",
      body: JSON.stringify(body),
      headers,
      cache: "no-store",
      signal: AbortSignal.timeout(seconds * 1000),
    });
    text = await response.text();
  } catch (error) {
    throw new ApiError(0, error.name === "TimeoutError" ? `no answer came in ${seconds} s` : "the connection failed");
  }
  const answer = parse(text);
  if (response.ok && answer) return answer;
  const detail = typeof answer?.detail === "string" && answer.detail;
  const message = detail || `something other than freshdex answered, with status ${response.status}`;
  throw new ApiError(response.status, message, "Authorization" in headers);
}

function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

const part = encodeURIComponent;

export const api = {
  status: () => call("status"),
  trends: (source, hours) => call(`sources/${part(source)}/trends?hours=${hours}`),
  failures: (source) => call(`sources/${part(source)}/failures`),
  retry: (source) => call(`sources/${part(source)}/retry`, {}),
  sweep: (source) => call(`sources/${part(source)}/sweep`, {}, 3600),
  search: (request) => call("search", request),
  document: (source, id) => call(`documents/${part(source)}?id=${part(id)}`),
  explain: (source, id, principals) =>
    call(`explain/${part(source)}?id=${part(id)}${principals.map((one) => `&principal=${part(one)}`).join("")}`),
};
