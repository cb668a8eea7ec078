// What a run's events add up to. Nothing here touches the document.

const noUsage = () => ({ requests: 0, input_tokens: 0, cache_read_tokens: 0, output_tokens: 0, cost: 0 });

function addUsage(sum, usage) {
  for (const key in sum) sum[key] = sum[key] === null || usage[key] === null ? null : sum[key] + usage[key];
}

class Task {
  children = [];
  events = [];
  /** Stretches of time: {kind, from, to, worker}. One that is still open has no `to`. */
  spans = [];
  open = new Map();
  usage = noUsage();
  awaited = 0;
  asking = 0;

  constructor(created, parent) {
    this.id = created.task_id;
    this.goal = created.task.goal.slice(0, 300);
    this.parent = parent;
    this.depth = parent ? parent.depth + 1 : 0;
    this.background = created.background;
  }

  get state() {
    if (this.result) return this.result.status;
    if (this.asking) return "asking";
    if (this.awaited) return "waiting";
    return this.open.has("attempt") ? "running" : "queued";
  }
}

export class Run {
  tasks = new Map();
  roots = [];
  /** By name: {number, attempts, steps}. A step is a time, and how many tasks the worker had from then on. */
  workers = new Map();
  notices = new Map();
  usage = noUsage();
  calls = 0;
  done = 0;
  began = 0;
  latest = 0;
  finish = null;
  /** What the service last said of it. No event tells that a run was interrupted. */
  summary = null;

  /** A run that has ended is "loading" until its last event is here, since its figures are not yet whole. */
  get status() {
    return this.finish?.status ?? (this.summary.usage ? "loading" : this.summary.status);
  }

  stateOf(task) {
    return this.status === "interrupted" && !task.result ? "interrupted" : task.state;
  }

  /** Each task comes before its children. */
  *inOrder(tasks = this.roots) {
    for (const task of tasks) {
      yield task;
      if (task.children.length) yield* this.inOrder(task.children);
    }
  }

  take(event) {
    if (event.type === "run_resumed") this.#resume(event.at);
    this.began ||= event.at;
    this.latest = Math.max(this.latest, event.at);
    if (event.type === "run_finished") this.finish = event;
    if (event.type === "noticed") this.notices.set(event.notice.text, event.notice.level);
    if (event.type === "task_created") this.#create(event);
    const task = this.tasks.get(event.task_id);
    if (task) {
      this.#advance(task, event);
      task.events.push(lightened(event));
    }
  }

  #create(event) {
    const task = new Task(event, this.tasks.get(event.parent_id));
    this.tasks.set(task.id, task);
    (task.parent?.children ?? this.roots).push(task);
    if (task.parent && !task.background) task.parent.awaited += 1;
    this.#open(task, "queue");
  }

  /** What was under way ended with the last event before the interruption. */
  #resume(at) {
    const unfinished = [...this.tasks.values()].filter((task) => !task.result);
    for (const task of unfinished) this.#closeAll(task);
    this.latest = at;
    for (const task of unfinished) this.#open(task, "queue");
  }

  #advance(task, event) {
    switch (event.type) {
      case "attempt_started":
        this.#close(task, "queue");
        task.worker = event.worker;
        return this.#open(task, "attempt", "", event.worker);
      case "attempt_lost":
        this.#close(task, "attempt");
        return this.#open(task, "queue");
      case "turn_finished":
      case "compacted":
        addUsage(task.usage, event.usage);
        return addUsage(this.usage, event.usage);
      case "call_started":
        this.calls += 1;
        return this.#open(task, "call", event.call.id);
      case "call_finished":
        return this.#close(task, "call", event.result.call_id);
      case "question_asked":
        return this.#open(task, "question", event.question.id);
      case "question_answered":
        return this.#close(task, "question", event.question_id);
      case "task_finished":
        task.result = event.result;
        this.done += 1;
        if (task.parent && !task.background) task.parent.awaited -= 1;
        return this.#closeAll(task);
    }
  }

  #open(task, kind, id = "", worker = null) {
    this.#close(task, kind, id);
    const span = { kind, id, worker, from: this.latest };
    task.spans.push(span);
    task.open.set(kind + id, span);
    this.#count(task, span, 1);
  }

  #close(task, kind, id = "") {
    const span = task.open.get(kind + id);
    if (!span) return;
    span.to = this.latest;
    task.open.delete(kind + id);
    this.#count(task, span, -1);
  }

  #closeAll(task) {
    for (const { kind, id } of task.open.values()) this.#close(task, kind, id);
  }

  #count(task, { kind, worker }, change) {
    if (kind === "question") task.asking += change;
    if (!worker) return;
    if (!this.workers.has(worker)) this.workers.set(worker, { number: this.workers.size, attempts: 0, steps: [] });
    const lane = this.workers.get(worker);
    if (change > 0) lane.attempts += 1;
    lane.steps.push([this.latest, (lane.steps.at(-1)?.[1] ?? 0) + change]);
  }
}

/** Without the bulk that no transcript shows. */
function lightened(event) {
  delete event.history;
  delete event.reply?.native;
  delete event.reply?.calls;
  for (const image of (event.task ?? event.prompt ?? event.result)?.images ?? []) delete image.data;
  return event;
}
