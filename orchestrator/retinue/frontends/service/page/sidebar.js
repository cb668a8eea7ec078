// The list of runs, and the health of workers and servers.

import { linkTo } from "./address.js";
import { byId, html, show } from "./dom.js";
import { badge, count, date, dollars, joined, number } from "./format.js";

const lines = (name, state, detail) => [
  html("div", { class: "label" }, html("span", { class: "goal", title: name }, name), badge(state)),
  html("div", { class: "quiet" }, detail),
];

function showAll(id, items, otherwise) {
  show(byId(id), items.length ? items : html("li", { class: "quiet" }, otherwise));
}

export function drawRuns(runs, currentId) {
  const item = (run) => {
    const state = run.degraded && run.status === "completed" ? "degraded" : run.status;
    const detail = joined(date(run.started_at), run.usage && dollars(run.usage.cost), run.label);
    const link = { href: linkTo(run.id), "aria-current": run.id === currentId && "true" };
    return html("li", { id: `run-${run.id}` }, html("a", link, lines(run.title, state, detail)));
  };
  showAll("runs", runs.map(item), "None yet");
}

export function drawHealth({ workers, servers, tasks_running, tasks_waiting, tasks_queued }) {
  const worker = ({ name, draining, running, capacity, load, remote, labels }) => {
    const detail = joined(
      `${running} of ${count(capacity, "task")}`,
      `${Math.round(load * 100)}% busy`,
      remote && "remote",
      ...labels,
    );
    return html("li", {}, lines(name, draining ? "draining" : "ready", detail));
  };
  const server = ({ name, state, tools, error }) => html("li", {}, lines(name, state, error ?? count(tools, "tool")));
  workers.sort((a, b) => a.name.localeCompare(b.name));
  showAll("workers", workers.map(worker), "None has joined");
  showAll("servers", servers.map(server), "None is configured");
  show(
    byId("load"),
    `Tasks: ${number(tasks_running)} running, ${number(tasks_waiting)} waiting, ${number(tasks_queued)} queued`,
  );
}
