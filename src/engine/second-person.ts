import { MayflyError } from "../base/errors.js";
import type { Identity } from "../journal/identity.js";
import { isSamePerson, requestersOf } from "../journal/requesters.js";
import type { RunFacts } from "../journal/result.js";

type Asked = Pick<RunFacts, "startedBy" | "alsoAskedBy" | "trigger">;

/** These ask for nothing: their actor only happened to push or merge, or is a monitor. */
const UNASKED_EVENTS = ["ci_failed", "merge", "alert"];

/** A forge's user name is no identity, so this goes by the names that the provider has for a person. */
function wokeIt({ trigger }: Asked, { name, username }: Identity): boolean {
  if (trigger?.actor === undefined || UNASKED_EVENTS.includes(trigger.kind)) return false;
  const actor = trigger.actor.toLowerCase();
  return [username, name].some((each) => each?.toLowerCase().split("@")[0] === actor);
}

/** Gives nothing if this one may approve. Someone unknown may be the requester, and so may not. */
export function whyCannotApprove(facts: Asked, approver: Identity | undefined): string | undefined {
  if (approver && wokeIt(facts, approver))
    return `${facts.trigger?.actor} woke this run on the forge, so ${approver.name} cannot approve it.`;
  const requesters = requestersOf(facts);
  const [first] = requesters;
  if (first === undefined) return undefined;
  if (approver === undefined)
    return `${first.name} asked for this change, and nothing shows that you are someone else.`;
  const same = requesters.find((each) => isSamePerson(each, approver));
  if (same === undefined) return undefined;
  const act =
    same === facts.startedBy ? "started this run" : "resumed this run, or asked for one that it continues or repeats";
  return `${same.name} ${act}, so ${same.name === approver.name ? "" : `${approver.name} `}cannot approve it.`;
}

export function requireSecondPerson(facts: Asked, approver: Identity | undefined): void {
  const message = whyCannotApprove(facts, approver);
  if (message === undefined) return;
  const remedy = approver
    ? "Ask someone else to approve it."
    : "Approve it on the team's server, after `mayfly login`.";
  throw new MayflyError("second_person_required", message, remedy);
}

/** `alsoAskedBy`, once this one has resumed the run. */
export function withRequester(facts: Asked, identity: Identity): Identity[] {
  const all = requestersOf({ ...facts, alsoAskedBy: [...(facts.alsoAskedBy ?? []), identity] });
  return all.filter((each) => each !== facts.startedBy);
}
