// Requests to the service, and the polling that keeps a view fresh.

export const session = { fleet: new URLSearchParams(location.search).get("fleet") ?? "" };

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function get(path, parameters = {}, signal = undefined) {
  const given = Object.entries({ fleet: session.fleet, ...parameters }).filter(([, value]) => value);
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/v1/${path}?${new URLSearchParams(given)}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal,
  });
  const body = await response.json();
  if (!response.ok) throw new Refused(response.status, body.error);
  return body;
}

// A view waits this many times as long as its last refresh took, so that an open tab costs a large fleet little.
const REST_FACTOR = 20;
const TIMEOUT_MS = 30_000;

/** Runs `refresh(signal)` again and again while the tab is in view. Returns a function that starts it afresh. */
export function poll(intervalMs, refresh, onError) {
  let timer, current;
  async function run() {
    clearTimeout(timer);
    current?.abort();
    const mine = (current = new AbortController());
    const started = performance.now();
    let restMs = intervalMs;
    try {
      if (!document.hidden) await refresh(AbortSignal.any([mine.signal, AbortSignal.timeout(TIMEOUT_MS)]));
      restMs = Math.min(Math.max(intervalMs, REST_FACTOR * (performance.now() - started)), 10 * intervalMs);
    } catch (error) {
      if (!mine.signal.aborted) onError(error);
    }
    if (!mine.signal.aborted) timer = setTimeout(run, restMs);
  }
  run();
  return run;
}
