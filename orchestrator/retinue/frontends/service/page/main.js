// Signs in, keeps the page up to date, and shows the run that the address names.

import { addressed, linkTo } from "./address.js";
import { get, isSignedIn, pathOf, pause, signIn, signOut } from "./api.js";
import { byId, show } from "./dom.js";
import { drawQuestions } from "./questions.js";
import { drawHealth, drawRuns } from "./sidebar.js";
import { Watch } from "./watch.js";

const POLL_MS = 1000;
const RUNS_AT_ONCE = 30;
let limit = RUNS_AT_ONCE;
let runs = [];
let watch = null;

async function start() {
  byId("sign-in").remove();
  byId("app").hidden = false;
  byId("sign-out").onclick = signOut;
  byId("skip").onclick = () => byId("runs").querySelector("a")?.focus();
  byId("older").onclick = () => (limit += RUNS_AT_ONCE);
  window.onhashchange = () => {
    show(byId("complaint"));
    window.scrollTo(0, 0);
    reporting(route);
  };
  while (true) {
    await reporting(refresh);
    await pause(POLL_MS);
  }
}

async function reporting(work) {
  try {
    await work();
    show(byId("absence"));
  } catch (error) {
    show(byId("absence"), `Not up to date: ${error.message}. Trying again.`);
  }
}

async function refresh() {
  const [status, questions, newest] = await Promise.all([
    get("status"),
    get("questions"),
    get(`runs?limit=${limit + 1}`),
  ]);
  drawHealth(status);
  drawQuestions(questions);
  runs = newest.slice(0, limit);
  byId("older").hidden = newest.length <= limit;
  await route();
  await watch?.refresh();
}

async function route() {
  if (!addressed().run && runs.length) history.replaceState(null, "", linkTo(runs[0].id));
  const { run: name, task } = addressed();
  if (!watch || name !== watch.id) {
    const [summary, why] = await find(name);
    if (name !== addressed().run) return; // the user has moved on meanwhile
    if (summary) history.replaceState(null, "", linkTo(summary.id, task));
    watch?.close();
    watch = summary && new Watch(summary);
    show(byId("no-run"), why);
    byId("run").hidden = !watch;
  }
  watch?.draw();
  drawRuns(runs, watch?.id);
}

/** The run, or else why there is none. */
async function find(name) {
  if (!name) return [null, "No runs yet. They appear here as they are submitted."];
  try {
    return [await get(pathOf(name))];
  } catch (error) {
    if (error.status !== 404) throw error;
    return [null, `No run to show: ${error.message}`];
  }
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn(byId("token").value.trim()).then(start, (error) => show(byId("refusal"), `Not signed in: ${error.message}.`));
};
if (isSignedIn()) {
  start();
} else {
  byId("sign-in").hidden = false;
  byId("token").focus();
}
