// A lane for each worker and a row for each task. Only the rows in sight are in the document.

import { colourOf, loadChart, spansChart } from "./charts.js";
import { byId, html, show } from "./dom.js";
import { badge, count, dollars, duration, number, words } from "./format.js";

const ROW_PIXELS = 26; // as in the stylesheet
const SPARE_ROWS = 5;
const list = byId("tasks");

export class Timeline {
  #run;
  #end;
  #selected;
  #matching = [];

  /** `select` is called with the task that the user picks. */
  constructor(run, select) {
    this.#run = run;
    byId("search").value = byId("state").value = "";
    byId("search").oninput = byId("state").onchange = () => {
      list.scrollTop = 0;
      this.draw(this.#end, this.#selected);
    };
    list.onscroll = () => this.#drawRows();
    list.onclick = ({ target }) => {
      const task = run.tasks.get(target.closest("[data-task]")?.dataset.task);
      if (task) select(task);
    };
    list.onkeydown = (event) => {
      const page = Math.floor(list.clientHeight / ROW_PIXELS);
      const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[
        event.key
      ];
      if (!step || !this.#matching.length) return;
      event.preventDefault();
      const index = this.#matching.indexOf(this.#selected) + step;
      select(this.#matching[Math.max(0, Math.min(index, this.#matching.length - 1))]);
    };
  }

  draw(end, selected) {
    const isNewlySelected = selected !== this.#selected;
    this.#end = end;
    this.#selected = selected;
    this.#filter();
    this.#drawLanes();
    show(
      byId("ticks"),
      [0, 0.5, 1].map((part) => html("span", {}, duration((end - this.#run.began) * part))),
    );
    byId("all-rows").style.height = `${this.#matching.length * ROW_PIXELS}px`;
    if (isNewlySelected) this.#reveal(this.#matching.indexOf(selected));
    this.#drawRows();
  }

  #filter() {
    const run = this.#run;
    const wanted = byId("state").value;
    const sought = byId("search").value.trim().toLowerCase();
    const states = new Map(wanted ? [[wanted, 0]] : []);
    this.#matching = [];
    for (const task of run.inOrder()) {
      const state = run.stateOf(task);
      states.set(state, (states.get(state) ?? 0) + 1);
      const isFound = !sought || `${task.id} ${task.goal} ${task.worker ?? ""}`.toLowerCase().includes(sought);
      if (isFound && (!wanted || state === wanted)) this.#matching.push(task);
    }
    const option = ([state, tasks]) =>
      html("option", { id: `state-${state}`, value: state }, `${words(state)} (${number(tasks)})`);
    show(byId("state"), html("option", { value: "" }, "any status"), [...states].sort().map(option));
    const part = this.#matching.length < run.tasks.size ? `${number(this.#matching.length)} of ` : "";
    show(byId("matches"), part + count(run.tasks.size, "task"));
  }

  #drawLanes() {
    const run = this.#run;
    let most = 1;
    for (const { steps } of run.workers.values()) for (const [, tasks] of steps) most = Math.max(most, tasks);
    const lane = (name) =>
      html(
        "div",
        { class: "row" },
        html(
          "div",
          { class: "label" },
          html("span", { class: `goal swatch ${colourOf(run, name)}`, title: name }, name),
          html("span", { class: "quiet" }, count(run.workers.get(name).attempts, "attempt")),
        ),
        loadChart(run, name, this.#end, most),
      );
    show(byId("lanes"), [...run.workers.keys()].sort().map(lane));
  }

  #reveal(index) {
    const top = Math.max(index, 0) * ROW_PIXELS;
    list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_PIXELS - list.clientHeight));
  }

  #drawRows() {
    const first = Math.max(0, Math.floor(list.scrollTop / ROW_PIXELS) - SPARE_ROWS);
    const inSight = this.#matching.slice(first, first + Math.ceil(list.clientHeight / ROW_PIXELS) + 2 * SPARE_ROWS);
    byId("rows").style.top = `${first * ROW_PIXELS}px`;
    show(
      byId("rows"),
      inSight.map((task, index) => this.#row(task, first + index)),
    );
    list.setAttribute("aria-activedescendant", inSight.includes(this.#selected) ? `row-${this.#selected.id}` : "");
  }

  #row(task, index) {
    const place = { "aria-posinset": index + 1, "aria-setsize": this.#matching.length };
    const state = { "aria-selected": String(task === this.#selected), "data-task": task.id, title: task.worker };
    return html(
      "div",
      { id: `row-${task.id}`, class: "row", role: "option", ...place, ...state },
      html(
        "div",
        { class: `label depth-${Math.min(task.depth, 3)}` },
        html("span", { class: "quiet" }, task.id),
        html("span", { class: "goal", title: task.goal }, task.goal),
        html("span", { class: "quiet" }, dollars(task.usage.cost || null)),
        badge(this.#run.stateOf(task)),
      ),
      spansChart(this.#run, task, this.#end),
    );
  }
}
