import { hasMarker } from "../../engine/forge/body.js";
import { sameName } from "../../forges/target.js";
import { compileGlob } from "../../policy/globs.js";
import { type EventTrigger, FILTERED_KINDS } from "../../spec/task/event-keys.js";
import type { TriggerEvent } from "../../spec/trigger.js";
import { MAX_NAME_CHARS } from "./limits.js";
import type { ReceivedEvent } from "./received-event.js";

/** `/fix` is not the start of `/fixed`. */
function startsWithWords(text: string, prefix: string): boolean {
  const said = text.trimStart();
  return said.startsWith(prefix) && !(/\w$/.test(prefix) && /^[\w-]/.test(said.slice(prefix.length)));
}

/** The event as this trigger sees it, if it passes the filters. One that lacks its branch is asked again later. */
export function applyTrigger(trigger: EventTrigger, received: ReceivedEvent): ReceivedEvent | undefined {
  const { event, lacks } = received;
  const { kind, action, subject, comment, branch, actor } = event;
  if (!trigger.on.includes(kind)) return undefined;
  // GitHub's merge queue tries each pull request, a fork's too, on such a branch, and then deletes it.
  if (branch?.startsWith("gh-readonly-queue/")) return undefined;
  const filter = <Key extends keyof typeof FILTERED_KINDS>(key: Key) =>
    FILTERED_KINDS[key].some((each) => each === kind) ? trigger[key] : undefined;
  const [actions, labels, prefix] = [filter("actions"), filter("labels"), filter("prefix")];
  const [branches, senders] = [filter("branches"), filter("senders")];
  const isListed = (label: string) => labels?.some((each) => sameName(each, label)) ?? true;
  const added = received.added?.filter(isListed);
  const isOnBranch = (glob: string) => branch !== undefined && compileGlob(glob)(branch.split("/"));
  const passes =
    (actions?.some((each) => each === action) ?? true) &&
    (added ? added.length > 0 : !labels || subject?.labels.some(isListed)) &&
    (prefix === undefined || startsWithWords(comment?.body ?? "", prefix)) &&
    (lacks === "commit_branch" || (branches?.some(isOnBranch) ?? true)) &&
    (senders?.includes(actor ?? "") ?? true);
  return passes ? { ...received, added, event: { ...event, ...(added && { label: added[0] }) } } : undefined;
}

export const isInvited = ({ actors = [] }: EventTrigger, login: string): boolean =>
  actors === "anyone" || actors.some((each) => sameName(each, login));

/** Why this follows from Mayfly's own work, whoever's account it came from. A person's review of that work does not. */
export function findSelfTrigger(
  { kind, subject, comment, branch }: TriggerEvent,
  isOwn: (branch: string) => boolean,
  mendsOwnBranches = false,
): string | undefined {
  if (comment && hasMarker(comment.body)) return "Mayfly wrote this comment.";
  const isOnOwn = branch !== undefined && isOwn(branch);
  if (kind === "ci_failed" && isOnOwn && !mendsOwnBranches) return "CI failed on a branch of Mayfly's own.";
  if (kind !== "pull_request" && kind !== "merge") return undefined;
  return isOnOwn || hasMarker(subject?.body ?? "") ? "This pull request is Mayfly's own." : undefined;
}

/** Of a loop's waiting turns with one topic, only the newest is kept. */
export function topicOf({ kind, subject, branch, actor, alert }: TriggerEvent): string | undefined {
  if (subject) return `${subject.type} ${subject.number}`;
  if (kind !== "alert") return branch && `branch ${branch}`;
  const named = typeof alert === "object" && alert !== null && "subject" in alert ? alert.subject : undefined;
  return typeof named === "string" && named.length <= MAX_NAME_CHARS ? `alert ${actor} ${named}` : undefined;
}
