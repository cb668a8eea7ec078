// The run on show: follows its events, and draws its figures, its timeline and the selected task.

import { addressed, linkTo } from "./address.js";
import { follow, get, now, pathOf, post } from "./api.js";
import { act, byId, html, show } from "./dom.js";
import { badge, count, date, dollars, duration, joined, number } from "./format.js";
import { Run } from "./run.js";
import { Timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";

const REDRAW_MS = 250;

export class Watch {
  #run = new Run();
  #closed = new AbortController();
  #timeline = new Timeline(this.#run, (task) => this.#select(task));
  #transcript = new Transcript();
  #isStale = true;
  #timer;

  constructor(summary) {
    const { id } = (this.#run.summary = summary);
    byId("cancel-run").onclick = () => this.#cancel("this run");
    byId("cancel-task").onclick = () => this.#cancel(`task ${this.#task.id} and all under it`, this.#task.id);
    window.onresize = () => this.draw();
    follow(id, this.#closed.signal, (event) => {
      this.#run.take(event);
      this.#isStale = true;
    });
    this.#timer = setInterval(() => {
      if (!document.hidden && (this.#isStale || this.#run.status === "running")) this.draw();
    }, REDRAW_MS);
  }

  get id() {
    return this.#run.summary.id;
  }

  get #task() {
    const { task } = addressed();
    return task ? this.#run.tasks.get(task) : this.#run.roots[0];
  }

  close() {
    this.#closed.abort();
    clearInterval(this.#timer);
  }

  async refresh() {
    if (this.#run.finish) return;
    this.#run.summary = await get(pathOf(this.id));
    this.#isStale = true;
  }

  draw() {
    const run = this.#run;
    const end = run.status === "running" && run.began ? Math.max(run.latest, now()) : run.latest;
    this.#isStale = false;
    this.#drawRun(end - run.began);
    this.#timeline.draw(end, this.#task);
    this.#drawTask(this.#task);
  }

  #drawRun(seconds) {
    const { summary, status, usage, finish, tasks, done, calls, notices } = this.#run;
    const cached = usage.cache_read_tokens ? ` (${number(usage.cache_read_tokens)} cached)` : "";
    const facts = {
      Status: [badge(status), finish?.degraded ? badge("degraded") : null],
      Time: duration(seconds),
      "Tasks ended": `${number(done)} of ${number(tasks.size)}`,
      Requests: number(usage.requests),
      "Tool calls": number(calls),
      "Tokens in": number(usage.input_tokens) + cached,
      "Tokens out": number(usage.output_tokens),
      Cost: dollars(usage.cost) || "unknown",
    };
    const fact = ([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value));
    show(byId("run-title"), summary.title);
    show(byId("run-about"), joined(summary.id, date(summary.started_at), summary.front_end, summary.label));
    show(byId("run-facts"), Object.entries(facts).map(fact));
    show(
      byId("notices"),
      [...notices].slice(-100).map(([text, level]) => html("li", {}, badge(level), " ", text)),
    );
    byId("cancel-run").hidden = status !== "running";
  }

  #drawTask(task) {
    if (task !== this.#transcript.task) this.#transcript = new Transcript(task);
    show(byId("task-title"), task ? [`Task ${task.id} `, badge(this.#run.stateOf(task))] : "No task");
    show(byId("task-about"), task && costOf(task));
    byId("cancel-task").hidden = !task || Boolean(task.result) || this.#run.status !== "running";
    this.#transcript.draw();
  }

  #select(task) {
    history.replaceState(null, "", linkTo(this.id, task.id));
    this.draw();
  }

  #cancel(what, task_id) {
    if (confirm(`Cancel ${what}? It can't be resumed.`)) act(() => post(pathOf(this.id, "cancel"), { task_id }));
  }
}

function costOf({ usage, children, result }) {
  const whole = children.length && result && dollars(result.usage.cost);
  const tokens = count(usage.input_tokens + usage.output_tokens, "token");
  return joined(count(usage.requests, "request"), tokens, dollars(usage.cost), whole && `${whole} with its children`);
}
