// The only way to the server.

const tokenKey = "berth.token";
const tokenEvents = new EventTarget();

export const signedIn = () => sessionStorage.getItem(tokenKey) !== null;
export const onToken = (listener) => tokenEvents.addEventListener("change", listener);

/** Keeps the token for as long as the tab lives. An empty one signs out. */
export function setToken(token) {
  if (token) sessionStorage.setItem(tokenKey, token);
  else sessionStorage.removeItem(tokenKey);
  tokenEvents.dispatchEvent(new Event("change"));
}

/** A request that failed. Its status is zero if the server did not answer. */
export class Failure extends Error {
  constructor(status, message, code) {
    super(message);
    this.status = status;
    this.code = code;
  }

  /** Whether another token could help. "untrusted" is about the page's address instead. */
  get denied() {
    return this.status === 403 && this.code !== "untrusted";
  }

  /** Whether this says nothing about what was asked for. */
  get outage() {
    return [0, 502, 503, 504].includes(this.status);
  }
}

/** Tags a template, and escapes each value as one segment of a path. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** Adds the parameters that have a value. */
export function withQuery(base, query = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return search ? `${base}${base.includes("?") ? "&" : "?"}${search}` : base;
}

/** Sends a request to a route under /v1, and returns the response once it has begun well. */
export async function request(url, { method = "GET", body, signal } = {}) {
  const headers = signedIn() ? { "X-Nomad-Token": sessionStorage.getItem(tokenKey) } : {};
  const response = await answered(fetch(`/v1${url}`, { method, headers, signal, body: JSON.stringify(body), cache: "no-store" }));
  if (response.ok) return response;
  const text = await answered(response.text());
  throw new Failure(response.status, text.trim() || response.statusText, response.headers.get("X-Berth-Problem"));
}

/** Reads JSON, with the index of the state and the token of the next page. */
export async function read(url, signal, patience) {
  const response = await request(url, { signal: AbortSignal.any([signal, AbortSignal.timeout(patience)]) });
  return {
    value: await answered(response.json()),
    index: response.headers.get("X-Nomad-Index"),
    next: response.headers.get("X-Nomad-NextToken"),
  };
}

export async function write(method, url, body) {
  return answered((await request(url, { method, body })).text());
}

function answered(promise) {
  return promise.catch(() => {
    throw new Failure(0, "The server does not answer.");
  });
}
