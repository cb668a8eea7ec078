// Requests to the service. The token is no cookie: another site can't make the browser send it, and a server on
// another port of the same host never sees it.

const KEY = "retinue-token";
// The service sends a comment every 15 s on a stream that is quiet.
const PATIENCE_MS = 45_000;
let skew = 0;

export const isSignedIn = () => sessionStorage.getItem(KEY) !== null;

export async function signIn(token) {
  await send("status", {}, token);
  sessionStorage.setItem(KEY, token);
}

export function signOut() {
  sessionStorage.removeItem(KEY);
  location.reload();
}

/** In seconds, by the service's clock, which is the one that stamps events. */
export const now = () => Date.now() / 1000 + skew;
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const pathOf = (runId, ...rest) => ["runs", ...[runId, ...rest].map(encodeURIComponent)].join("/");

export const get = async (path) => JSON.parse(await (await send(path)).text(), keepDigits);
export const post = (path, body) => send(path, { method: "POST", body: JSON.stringify(body) });

// A long id in a call's arguments must not be shown rounded to whoever approves the call.
const keepDigits = (_, value, context) =>
  context && Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value;

async function send(path, options = {}, token = sessionStorage.getItem(KEY)) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const request = { headers, redirect: "error", signal: AbortSignal.timeout(PATIENCE_MS), ...options };
  const response = await fetch(`v1/${path}`, request).catch(() => {
    throw new Error("the service does not answer");
  });
  // The header counts whole seconds, so a small difference means nothing.
  const ahead = (Date.parse(response.headers.get("Date")) - Date.now()) / 1000;
  skew = Math.abs(ahead) > 3 ? ahead : 0;
  if (response.ok) return response;
  if (response.status === 401 && isSignedIn()) signOut();
  const { detail = `the service answers with HTTP ${response.status}` } = await response.json().catch(() => ({}));
  const message = response.status === 401 ? "this is not the service's token" : detail;
  throw Object.assign(new Error(message), { status: response.status });
}

/** Hand over each of a run's events once, in order, until it has finished or `signal` is aborted. */
export async function follow(runId, signal, take) {
  let last = { seq: 0 };
  while (!signal.aborted && last.type !== "run_finished") {
    // A browser opens six connections to a host. Tabs in the background must not hold them all.
    if (!document.hidden) {
      for await (const line of linesOf(`${pathOf(runId, "events")}?after=${last.seq}`, signal)) {
        const event = line.startsWith("data:") && JSON.parse(line.slice(5));
        if (event.seq && !signal.aborted) take((last = event));
      }
    }
    await pause(1000);
  }
}

/** Ends quietly if the stream breaks. The page's polling reports why. */
async function* linesOf(path, signal) {
  const stream = new AbortController();
  const stop = () => stream.abort();
  document.addEventListener("visibilitychange", stop, { signal: stream.signal });
  signal.addEventListener("abort", stop, { signal: stream.signal });
  let watchdog = setTimeout(stop, PATIENCE_MS);
  try {
    const reader = (await send(path, { signal: stream.signal })).body.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk, rest = ""; !(chunk = await reader.read()).done;) {
      clearTimeout(watchdog);
      watchdog = setTimeout(stop, PATIENCE_MS);
      const lines = chunk.value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop();
      yield* lines;
    }
  } catch {
    return;
  } finally {
    clearTimeout(watchdog);
    stop();
  }
}
