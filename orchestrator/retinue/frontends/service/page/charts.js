// The timeline's drawings. Each is at most COLUMNS steps wide, however much happened.

import { svg } from "./dom.js";

const COLUMNS = 500;
const COLOURS = 6;
// The top and the height of each kind of span, from the back to the front.
const SHAPES = { queue: [9, 2], attempt: [3, 14], call: [7, 6], question: [3, 14] };

export const colourOf = (run, worker) => `worker-${run.workers.get(worker).number % COLOURS}`;

const chart = (paths) =>
  svg("svg", { viewBox: `0 0 ${COLUMNS} 20`, preserveAspectRatio: "none", "aria-hidden": "true" }, paths);

const columnOf = (run, end, at) =>
  Math.min(Math.floor(((at - run.began) / (end - run.began || 1)) * COLUMNS), COLUMNS - 1);

/** One task's spans, from the run's start to `end`. */
export function spansChart(run, task, end) {
  const paths = [];
  for (const [kind, [top, height]] of Object.entries(SHAPES)) {
    const outlines = new Map();
    let reached = 0;
    for (const span of task.spans) {
      if (span.kind !== kind) continue;
      const left = Math.max(columnOf(run, end, span.from), reached);
      const right = columnOf(run, end, span.to ?? end) + 1;
      if (right <= left) continue;
      reached = right;
      const look = span.worker ? colourOf(run, span.worker) : "";
      outlines.set(look, `${outlines.get(look) ?? ""}M${left} ${top}H${right}v${height}H${left}z`);
    }
    for (const [look, d] of outlines) paths.push(svg("path", { class: `${kind} ${look}`, d }));
  }
  return chart(paths);
}

/** How many tasks a worker had over time. `most` fills the height. */
export function loadChart(run, worker, end, most) {
  const heightOf = (tasks) => (20 - (18 * tasks) / most).toFixed(1);
  const columns = new Map();
  for (const [at, tasks] of run.workers.get(worker).steps) {
    const column = columnOf(run, end, at);
    columns.set(column, { peak: Math.max(columns.get(column)?.peak ?? 0, tasks), last: tasks });
  }
  const outline = [...columns].map(([left, { peak, last }]) => `H${left}V${heightOf(peak)}h1V${heightOf(last)}`);
  return chart(
    svg("path", { class: `attempt ${colourOf(run, worker)}`, d: `M0 20${outline.join("")}H${COLUMNS}V20z` }),
  );
}
