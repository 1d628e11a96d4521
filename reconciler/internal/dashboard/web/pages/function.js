/** @import {Resource} from "../lib/api.js" */
/** @import {FunctionDetail, Overview, TimerRun, TriggerDetail} from "../types.js" */
import { here, scope } from "../lib/address.js";
import { post, read, viewer } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, nameOf, plain } from "../lib/format.js";
import { button } from "../parts/actions.js";
import { failedWorkWarning } from "../parts/backlogs.js";
import { badge, card, empty, facts, heading, loaded, outside, when } from "../parts/basics.js";
import { triggerView } from "../parts/catalog.js";
import { commitLink } from "../parts/commits.js";
import { logs } from "../parts/logs.js";
import { traffic } from "../parts/plots.js";
import { problems } from "../parts/problems.js";
import { requestForm } from "../parts/request.js";

/** @type {Record<string, string>} */
const phaseTones = { Starting: "busy", Busy: "busy", Idle: "good", Draining: "warn" };

/**
 * @param {Overview} overview
 * @param {string[]} name the namespace and the name
 */
export function functionPage(overview, name) {
  /** @type {Resource<FunctionDetail>} */
  const detail = read(`dashboard/functions/${name.map(encodeURIComponent).join("/")}${scope()}`);
  return loaded(detail, (fn) => [
    heading(nameOf(fn.id), h("span.byline", null, fn.loose ? h("span", null, "Outside git") : commitLink(fn.revision), h("span", null, fn.runtime), fn.code && h("code", null, plain(fn.code)))),
    fn.failure && card("It gets no new instance", null, problems([{ file: "", line: 0, message: fn.failure }], "bad")),
    failedWorkWarning(fn.id),
    traffic(fn),
    h("div.columns", null,
      h("div.stack", null, !viewer.readOnly && requestForm(fn), logs(fn.id), fn.buildLog && buildOutput(fn.buildLog)),
      h("div.stack", null, triggers(overview, fn), instances(fn), settings(fn))),
  ]);
}

/** @param {string} log */
const buildOutput = (log) => card("Build output", null, h("pre.output.flush", { tabindex: 0 }, plain(log)));

/**
 * @param {Overview} overview
 * @param {FunctionDetail} fn
 */
function triggers(overview, fn) {
  const row = (/** @type {TriggerDetail} */ trigger) => {
    const { weight, pin } = trigger.targets.find((target) => target.function === fn.id) ?? {};
    const opens = overview.url && trigger.methods?.includes("GET") && !trigger.note && !trigger.host && !/[{*]/.test(trigger.on);
    const notes = [trigger.note, weight && `weight ${weight}`, pin && `pinned to ${pin}`].filter(Boolean).join(", ");
    return h("li", null,
      h("div.row", null, triggerView(trigger), opens && outside(overview.url + trigger.on, "Open"), trigger.kind === "timer" && !here().preview && button(runNow(trigger), "small")),
      notes && h("p.muted", null, plain(notes)),
      trigger.lastRun && h("p.muted", null, `Last run: ${trigger.lastRun.result}, `, when(trigger.lastRun.time)),
      trigger.nextRun && h("p.muted", null, "Next run ", when(trigger.nextRun)),
      trigger.problem && h("p.failing", null, plain(trigger.problem)));
  };
  return card("Triggers", null, fn.triggers.length ? h("ul.rows", null, fn.triggers.map(row)) : empty("route", "No trigger", "Only a direct call reaches it."));
}

/** @param {TriggerDetail} timer */
const runNow = (timer) => ({
  label: "Run now",
  run: () => post(`timers/${encodeURIComponent(timer.id)}/run`).then((/** @type {TimerRun} */ run) => {
    if (run.result !== "Succeeded") throw new Error(`the run ended as ${run.result}: ${run.message ?? "see the logs"}`);
    return "The run has succeeded.";
  }),
});

/** @param {FunctionDetail} fn */
function instances(fn) {
  const rows = fn.instances.map((instance) =>
    h("li", null,
      h("div.row", null, h("code", { title: instance.id }, instance.id || "Waiting for room"), badge(phaseTones[instance.phase], instance.phase)),
      h("p.muted", null, instance.loaded && ["Loaded ", when(instance.loaded)], instance.version !== fn.version && " (another version)")));
  return card("Instances", h("span.muted", null, `${rows.length} of at most ${fn.limits.maxInstances}`),
    rows.length ? h("ul.rows", null, rows) : empty("environment", "None runs", "The next request starts one."));
}

/**
 * Writes a duration as a spec would: 1m, and not 1m0s.
 * @param {string | number} duration
 */
const span = (duration) => String(duration).replace(/(?<=[hm])0[ms]/g, "");

/** @param {FunctionDetail} fn */
const settings = ({ id, limits, environment, version }) =>
  card("Settings", null, facts([
    ["Namespace", id.split("/")[0]],
    ["Environment", nameOf(environment)],
    ["Timeout", span(limits.timeout)],
    ["Idle timeout", span(limits.idleTimeout)],
    ["Kept warm", counted(Number(limits.minInstances), "instance")],
    ["Each takes", `${counted(Number(limits.requestsPerInstance), "request")} at once`],
    ["Version", h("code", { title: version }, version)],
  ]));
