// What a person can ask of gitfn: the buttons, the question before, and the word after.

/** @import {Child} from "../lib/dom.js" */
/** @import {Commit, Overview, Status} from "../types.js" */
import { here, scope } from "../lib/address.js";
import { post, viewer } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { plain, sentence, short } from "../lib/format.js";
import { set } from "../lib/state.js";
import { prose } from "./basics.js";
import { icon } from "./icon.js";

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {() => Promise<string>} run returns what to say afterwards
 * @property {{title: string, text: Child, verb: string, latest?: string}} [question] with latest, it holds only while that is the latest commit
 */

/** @type {{asking?: Action, running?: Action, said?: {text: string, failed: boolean}}} */
const state = {};

/** @param {Action} action */
export async function perform(action) {
  set(state, { asking: undefined, running: action, said: undefined });
  const said = await action.run().then((text) => ({ text, failed: false }), (error) => ({ text: sentence(error.message), failed: true }));
  set(state, { running: undefined, said });
  if (!said.failed) setTimeout(() => state.said === said && set(state, { said: undefined }), 6000);
}

/**
 * @param {Action} action
 * @param {string} [style]
 */
export function button(action, style) {
  // A disabled button would lose the focus.
  const onclick = () => state.running || (action.question ? set(state, { asking: action }) : perform(action));
  return !viewer.readOnly && h("button.button", { class: style, "aria-disabled": state.running && "true", onclick }, action.label);
}

addEventListener("hashchange", () => set(state, { asking: undefined }));

/**
 * Returns the question that is open, and the last word.
 * @param {Status} [status]
 */
export function dialogs(status) {
  // An approval would go to a commit that the person has not seen.
  if (state.asking?.question?.latest && state.asking.question.latest !== status?.latest) state.asking = undefined;
  const { asking, running, said } = state;
  const cancel = () => set(state, { asking: undefined });
  const drawn = (/** @type {HTMLDialogElement} */ dialog) => (asking ? dialog.open || dialog.showModal() : dialog.close());
  return [
    h("dialog", { "aria-labelledby": "question", oncancel: cancel, drawn }, asking?.question && [
      h("h2", { id: "question" }, asking.question.title),
      asking.question.text,
      h("footer", null,
        h("button.button", { onclick: cancel }, "Cancel"),
        h("button.button.primary", { onclick: () => perform(asking) }, asking.question.verb)),
    ]),
    h("div.toasts", { role: "status" },
      running && h("div.toast", null, icon("spin"), h("p", null, "Working…")),
      said && h("div.toast", { class: said.failed ? "bad" : "good" }, icon(said.failed ? "alert" : "check"), h("p", null, prose(plain(said.text))),
        h("button.bare", { "aria-label": "Dismiss", onclick: () => set(state, { said: undefined }) }, icon("cross")))),
  ];
}

/**
 * @param {Status} status
 * @param {string} verb
 * @param {string} done
 * @param {object} [body]
 */
const command = (status, verb, done, body) => () => post(verb + scope({ repo: `${status.namespace}/${status.name}`, preview: "" }), body).then(() => done);

/**
 * Reports whether production can go back to a commit.
 * @param {Commit} commit
 * @param {Status} status
 */
export const canServeAgain = ({ release }, status) => !here().preview && !!release?.since && (release.state !== "Live" || !!status.canary);

/**
 * Returns where `gitfn rollback` would go.
 * @param {Overview} overview
 */
export const commitBefore = ({ commits, status }) => status && commits.find((commit) => canServeAgain(commit, status) && commit.release?.state !== "RolledBack");

/**
 * @param {Status} status
 * @param {Commit} to
 * @param {string} [label]
 * @returns {Action}
 */
export const rollBack = (status, to, label = "Roll back") => ({
  label,
  run: command(status, "rollback", `${short(to.revision)} serves all requests now.`, { revision: to.revision }),
  question: {
    title: `Roll back to ${short(to.revision)}?`,
    verb: "Roll back",
    text: [
      h("blockquote", null, plain(to.subject)),
      h("p", null, "It takes all requests at once, and none fails. New commits then wait until you resume, so that an unrelated push cannot bring the fault back."),
    ],
  },
});

/**
 * @param {Status} status
 * @returns {Action}
 */
export const resume = (status) => ({
  label: "Resume",
  run: command(status, "resume", "Commits are deployed again."),
  question: { title: "Resume deploying?", verb: "Resume", text: h("p", null, "The newest commit of the source goes live. After a rollback, push the fix or a revert first.") },
});

/**
 * @param {Status} status
 * @returns {Action}
 */
export const approve = (status) => ({
  label: status.canary ? "Promote" : "Approve",
  run: command(status, "approve", `${short(status.latest)} is approved.`),
  question: {
    title: `Let ${short(status.latest)} through?`,
    latest: status.latest,
    verb: status.canary ? "Promote" : "Approve",
    text: h("p", null, status.canary ? "It skips the rest of its steps, and takes all requests." : "It goes live, and the functions that it lacks are removed."),
  },
});

/**
 * @param {Status} status
 * @returns {Action}
 */
export const retry = (status) => ({ label: "Retry", run: command(status, "retry", "gitfn is trying again.") });
