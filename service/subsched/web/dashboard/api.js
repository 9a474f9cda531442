// Requests to the service, and the polling that keeps a view fresh.

export const session = { fleet: new URLSearchParams(location.search).get("fleet") ?? "" };

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether the question is at fault, and not the service. */
  get isFinal() {
    return [400, 404, 409].includes(this.status);
  }
}

export async function get(path, parameters = {}, signal = undefined) {
  const given = Object.entries({ fleet: session.fleet, ...parameters }).filter(([, value]) => value || value === 0);
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/v1/${path}?${new URLSearchParams(given)}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal,
  });
  const body = await response.json();
  if (!response.ok) throw new Refused(response.status, body.error);
  return body;
}

/** As Promise.all, but one part that fails does not keep the others from being shown. */
export async function allParts(...parts) {
  const failed = (await Promise.allSettled(parts)).find(({ status }) => status === "rejected");
  if (failed) throw failed.reason;
}

// A poll rests this many times as long as its last refresh took, so that an open tab costs a large fleet little.
const REST_FACTOR = 10;
const RETRY_MS = 1000;
const TIMEOUT_MS = 30_000;

/** Runs `refresh(signal)` again and again while the tab is in view, and knows how that is going. */
export class Poll {
  answeredAt = null;
  error = null;
  #askedAt = null;
  #timer;
  #current;

  constructor(refresh, intervalMs, longestRestMs = 5 * intervalMs) {
    Object.assign(this, { refresh, intervalMs, longestRestMs });
  }

  get waitedMs() {
    return this.#askedAt === null ? 0 : performance.now() - this.#askedAt;
  }

  stop() {
    clearTimeout(this.#timer);
    this.#current?.abort();
    this.#askedAt = this.error = null;
  }

  start() {
    this.stop();
    if (!document.hidden) this.#run();
  }

  async #run() {
    const { signal } = (this.#current = new AbortController());
    this.#askedAt = performance.now();
    const refreshed = this.refresh(AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]));
    const error = await refreshed.then(
      () => null,
      (thrown) => thrown,
    );
    if (signal.aborted) return;
    const restMs = Math.min(Math.max(this.intervalMs, REST_FACTOR * this.waitedMs), this.longestRestMs);
    [this.error, this.#askedAt] = [error, null];
    if (!error) this.answeredAt = Date.now();
    this.#timer = setTimeout(() => this.#run(), error ? RETRY_MS : restMs);
  }
}
