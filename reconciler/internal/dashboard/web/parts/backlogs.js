// Which functions have failed work, and the warning that other pages give of it.

/** @import {Resource} from "../lib/api.js" */
/** @import {Backlog} from "../types.js" */
import { link, scope } from "../lib/address.js";
import { read } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, nameOf } from "../lib/format.js";
import { icon } from "./icon.js";

const namedFunctions = 3;

export const noRoom = "There is no room for more work, so new calls are refused. Let the function catch up, and retry or drop what has failed.";

/** @returns {Resource<Backlog[]>} */
export const readBacklogs = () => read(`dashboard/backlogs${scope()}`);

/** @param {Backlog[]} backlogs */
export const countFailed = (backlogs) => backlogs.reduce((sum, { failed }) => sum + failed, 0);

/** @param {number} count */
export const pieces = (count) => `${counted(count, "piece")} of failed work`;

/**
 * Returns nothing while all is well.
 * @param {string} [only] a function, as NAMESPACE/NAME
 */
export function failedWorkWarning(only) {
  const backlogs = (readBacklogs().data ?? []).filter((backlog) => !only || backlog.function === only);
  if (backlogs.length === 0) return null;
  const failed = countFailed(backlogs);
  const names = backlogs.slice(0, namedFunctions).map((backlog) => nameOf(backlog.function)).join(", ");
  const others = backlogs.length > namedFunctions ? ` and ${backlogs.length - namedFunctions} more` : "";
  return h("section.card.alarm.bad", { "aria-label": "Failed work" },
    h("span.mark", null, icon("alert")),
    h("p", null,
      h("strong", null, failed ? pieces(failed) : "New work is refused"), !only && ` in ${names}${others}`,
      backlogs.some(({ full }) => full) && h("span.muted", null, noRoom)),
    h("a", { href: link(only ? `failed/${only}` : "failed") }, "Review"));
}
