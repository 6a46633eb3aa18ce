// Turns what a person or a program asks for into a query. The messages name the command's flags.
import { MayflyError } from "../../base/errors.js";
import { parsePeriod } from "../../reports/audit/period.js";
import type { EventFilter } from "../../reports/event-filter.js";
import { type RunQuery, STATE_WORDS } from "../../reports/listing/index.js";
import type { ListOptions, Moment, SearchOptions } from "../options.js";

const refuse = (message: string, remedy: string) => new MayflyError("bad_arguments", message, remedy);

const textOf = (moment: Moment | undefined) => (moment instanceof Date ? moment.toISOString() : moment);
const toPeriod = (since?: Moment, until?: Moment) =>
  parsePeriod({ since: textOf(since), until: textOf(until) }, Date.now());

export function toRunQuery({ states, task, loop, agent, since, offset, limit }: ListOptions): RunQuery {
  const unknown = states?.find((word) => !STATE_WORDS.includes(word));
  if (unknown !== undefined)
    throw refuse(`--state ${unknown} is not a state or a reason.`, `Choose from ${STATE_WORDS.join(", ")}.`);
  return { states, task, loop, agent, sinceMs: toPeriod(since).sinceMs, offset, limit };
}

export function toEventFilter(options: SearchOptions): EventFilter {
  const { denied, types, phase, path, host, secret, since, until } = options;
  return { denied, types, phase, path, host, package: options.package, secret, ...toPeriod(since, until) };
}
