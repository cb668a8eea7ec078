// One task's messages and calls. Entries are only ever added, so what the user has opened stays open.

import { byId, html } from "./dom.js";
import { badge, count, dollars, duration, joined, number, unmasked } from "./format.js";

const FIRST_CHARS = 4000;
const MORE_CHARS = 200_000;
const list = byId("entries");

export class Transcript {
  #drawn = 0;
  #calls = new Map();
  #answer = "";

  constructor(task) {
    this.task = task;
    list.replaceChildren();
  }

  draw() {
    const events = this.task?.events.slice(this.#drawn) ?? [];
    if (!events.length) return;
    const isFollowing = this.#drawn && list.scrollTop + list.clientHeight >= list.scrollHeight - 20;
    this.#drawn += events.length;
    for (const event of events) list.append(this.#entryFor(event) || "");
    if (isFollowing) list.scrollTop = list.scrollHeight;
  }

  #entryFor(event) {
    switch (event.type) {
      case "task_created":
        return entry(
          "prompt",
          "Goal",
          body(event.task),
          event.task.context ? passage(event.task.context, "quiet") : null,
        );
      case "prompt_added":
        return entry("prompt", "Message", body(event.prompt));
      case "turn_finished": {
        const { model, usage, seconds, reply } = event;
        const tokens = count(usage.input_tokens + usage.output_tokens, "token");
        this.#answer = reply.text;
        return entry("reply", joined(model, duration(seconds), tokens, dollars(usage.cost)), body(reply));
      }
      case "call_started":
        return this.#call(event);
      case "call_finished":
        return this.#result(event);
      case "question_asked": {
        const { text, arguments: given } = event.question;
        return entry("asked", "Question", passage(text), given && passage(unmasked(JSON.stringify(given)), "code"));
      }
      case "question_answered":
        return entry("note", event.accepted ? "Accepted" : "Not accepted");
      case "plan_changed":
        return entry("note", "Plan", passage(event.items.map((item) => `${item.status}: ${item.content}`).join("\n")));
      case "task_stalled":
        return entry("note", `Waits for ${event.waits_for}`);
      case "attempt_started":
        return entry("note", joined(`Attempt ${event.attempt} on ${event.worker}`, event.toolsets.join(", ")));
      case "attempt_lost":
        return entry("fault", `Attempt ${event.attempt} was lost`, passage(event.reason));
      case "turn_failed":
        return entry("fault", joined(event.model, event.kind), passage(event.message));
      case "compacted":
        return entry("note", "The conversation was compacted");
      case "task_finished": {
        const { status, error, text, branch, remark } = event.result;
        const details = [error, text !== this.#answer && text, branch && `Branch ${branch}`, remark].filter(Boolean);
        return entry(
          "note",
          badge(status),
          details.map((detail) => passage(detail)),
        );
      }
    }
  }

  #call({ call, at }) {
    const outcome = html("span", { class: "quiet" });
    const given = unmasked(call.arguments);
    const gist = html("span", { class: "goal quiet" }, given.slice(0, 200));
    const details = html(
      "details",
      {},
      html("summary", {}, html("b", {}, call.name), gist, outcome),
      passage(given, "code"),
    );
    this.#calls.set(call.id, { details, outcome, began: at });
    return html("li", { class: "tool" }, details);
  }

  #result({ result, at }) {
    const { details, outcome, began } = this.#calls.get(result.call_id) ?? {};
    details?.append(...body(result, "code"));
    outcome?.replaceWith(result.is_error ? badge("failed") : html("span", { class: "quiet" }, duration(at - began)));
  }
}

const entry = (kind, heading, ...content) => html("li", { class: kind }, html("h3", {}, heading), ...content);

function body({ goal, text = goal, images = [] }, look) {
  const parts = text ? [passage(text, look)] : [];
  return images.length ? [...parts, passage(`${count(images.length, "image")}, not shown`, "quiet")] : parts;
}

/** Laying out megabytes at once would freeze the page, so a long text comes in parts. */
function passage(text, look = "") {
  const shown = html("p", { class: `text ${look}` });
  const more = html("button", { onclick: () => extend(MORE_CHARS) });
  let length = 0;
  function extend(chars) {
    shown.append(text.slice(length, (length += chars)));
    more.textContent = `Show more (${number(text.length - length)} characters left)`;
    if (length >= text.length) more.remove();
  }
  const whole = html("div", {}, shown, more);
  extend(FIRST_CHARS);
  return whole;
}
