// Approvals and other questions, of every run. One is on show at a time, and stays until it is closed or passed over.

import { linkTo } from "./address.js";
import { pathOf, post } from "./api.js";
import { act, byId, html, show } from "./dom.js";
import { fieldsOf } from "./fields.js";
import { unmasked } from "./format.js";

// A click that was meant for the question before must not answer this one.
const SETTLE_MS = 600;
const keyOf = (question) => question && `${question.run_id}/${question.id}`;
let open = [];
let shown;

export function drawQuestions(questions) {
  open = questions;
  present(open.find((question) => keyOf(question) === keyOf(shown)) ?? open[0]);
}

byId("next-question").onclick = () => present(open[(open.indexOf(shown) + 1) % open.length]);

function present(question) {
  if (keyOf(question) !== keyOf(shown)) {
    const hadFocus = byId("question").contains(document.activeElement);
    byId("question").replaceChildren(question ? formFor(question) : "");
    if (hadFocus) byId(question ? "questions" : "tasks").focus();
  }
  shown = question;
  byId("questions").hidden = !question;
  byId("next-question").hidden = open.length < 2;
  const place = open.length > 1 ? ` (${open.indexOf(question) + 1} of ${open.length})` : "";
  show(byId("questions-title"), question && `Waiting for you${place}`);
  document.title = question ? `(${open.length}) Retinue` : "Retinue";
}

function formFor(question) {
  const { run_id, task_id, id, goal, text, kind } = question;
  const send = (answer) =>
    act(async () => {
      await post(pathOf(run_id, "questions", id), answer);
      drawQuestions(open.filter((other) => keyOf(other) !== keyOf(question)));
    });
  const button = (label, answer) => html("button", { type: "button", onclick: () => send(answer) }, label);
  const { content, yes, no = "Decline", others = [], read = () => ({}) } = KINDS[kind](question, button);
  const actions = [html("button", { class: "primary" }, yes), ...others, button(no, { accepted: false })];
  const controls = html("fieldset", { disabled: "" }, content, html("div", { class: "actions" }, actions));
  setTimeout(() => (controls.disabled = false), SETTLE_MS);
  const onsubmit = (event) => {
    event.preventDefault();
    send({ accepted: true, ...read() });
  };
  const asker = html("a", { href: linkTo(run_id, task_id), class: "goal" }, `Task ${task_id}: ${goal}`);
  return html("form", { onsubmit }, asker, html("p", { class: "text" }, text), controls);
}

const code = (text) => html("p", { class: "text code" }, unmasked(text));

const KINDS = {
  approval: (question, button) => ({
    content: code(JSON.stringify(question.arguments ?? {}, null, 2)),
    yes: "Approve",
    others: [button("Approve this tool for the run", { accepted: true, remember: true })],
    no: "Deny",
  }),
  clarify({ choices }, button) {
    const input = html("input", { "aria-label": "Your answer", required: "" });
    const offered = choices.map((text) => button(text, { accepted: true, text }));
    return {
      content: html("div", { class: "actions" }, offered, input),
      yes: "Answer",
      read: () => ({ text: input.value }),
    };
  },
  form({ form }) {
    const { labels, values } = fieldsOf(form);
    return { content: html("div", { class: "fields" }, labels), yes: "Send", read: () => ({ values: values() }) };
  },
  link({ url }) {
    const link =
      /^https?:\/\//i.test(url) && html("a", { href: url, target: "_blank", rel: "noreferrer" }, "Open this address");
    return { content: [code(url), link], yes: "Done" };
  },
};
