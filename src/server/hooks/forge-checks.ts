import { type Inquiry, identifyMayfly, withLookups } from "../../engine/forge/lookups.js";
import type { Operator } from "../../engine/operator.js";
import type { Account, ChangedPull, LabelChange, LineComment, Lookups } from "../../forges/forge.js";
import { sameName } from "../../forges/target.js";
import type { ForgeConfig } from "../../spec/config/forge.js";
import type { EventTrigger } from "../../spec/task/event-keys.js";
import { ExpiringCache } from "./cache.js";
import {
  MAX_LINE_COMMENT_CHARS,
  MAX_LINE_COMMENTS_BYTES,
  MAX_SKEW_MS,
  MAX_URL_CHARS,
  MOVED_HEAD_MS,
  PULL_CAUSE_MS,
} from "./limits.js";
import { isInvited } from "./matching.js";
import type { ReceivedEvent } from "./received-event.js";

export type Verdict =
  | { readonly received: ReceivedEvent; readonly cause?: string }
  | { readonly state: "refused" | "skipped"; readonly note: string };

export interface CheckInput {
  readonly forge: ForgeConfig;
  readonly trigger: EventTrigger;
  readonly received: ReceivedEvent;
  readonly receivedAt: string;
  /** Whether the loop has already had a turn for this. */
  isUsed(cause: string): boolean;
  /** Whether this branch is Mayfly's own, and the loop answers its failed CI. */
  isMended(branch: string): boolean;
}

/**
 * Gitea sends only the labels that an issue now has. Its timeline says which of them this person has just added, and
 * gives each such act an id, by which a later delivery about another label is kept from starting the loop again.
 */
async function findLabel(lookups: Lookups, { received, receivedAt, isUsed }: CheckInput): Promise<Verdict> {
  const { event, added = [] } = received;
  const since = new Date(Date.parse(receivedAt) - MAX_SKEW_MS);
  const changes = (event.subject && (await lookups.labelChanges?.(event.subject.number, since))) ?? [];
  const causeOf = ({ id }: LabelChange) => `${event.repository} ${id}`;
  const found = added
    .map((label) => changes.findLast((change) => change.label === label))
    .filter((change) => change?.isAdded && sameName(change.by, event.actor ?? ""))
    .filter((change) => change !== undefined)
    .sort((one, other) => other.id - one.id)[0];
  if (!found || changes.some((change) => change.id >= found.id && isUsed(causeOf(change))))
    return { state: "skipped", note: "No label that the loop waits for was added." };
  const confirmed = { event: { ...event, label: found.label }, added: [found.label], lacks: undefined };
  return { received: { ...received, ...confirmed }, cause: causeOf(found) };
}

async function findBranch(lookups: Lookups, { received }: CheckInput): Promise<Verdict> {
  const { event, defaultBranch = "" } = received;
  const on = (branch: string | undefined) => ({
    received: { ...received, lacks: undefined, event: { ...event, branch } },
  });
  if (event.subject) {
    const pull = await lookups.pull(event.subject.number);
    return on(pull?.isOpen ? pull.branch : undefined);
  }
  const branch = event.ci && (await lookups.branchAt?.(event.ci.commit, defaultBranch));
  return branch ? on(branch) : { state: "skipped", note: "No branch of the repository is at the commit that failed." };
}

async function findLineComments(lookups: Lookups, { received }: CheckInput): Promise<Verdict> {
  const { event, account: by, reviewId: id } = received;
  const all = event.subject && by ? await lookups.lineComments({ number: event.subject.number, id, by }) : [];
  const lineComments: LineComment[] = [];
  let bytes = 0;
  for (const { path, line, body } of all) {
    const comment = { path: path.slice(0, MAX_URL_CHARS), line, body: body.slice(0, MAX_LINE_COMMENT_CHARS) };
    bytes += Buffer.byteLength(`${JSON.stringify(comment)},`);
    if (bytes > MAX_LINE_COMMENTS_BYTES) break;
    lineComments.push(comment);
  }
  const lineCommentsLeftOut = all.length - lineComments.length || undefined;
  return { received: { ...received, lacks: undefined, event: { ...event, lineComments, lineCommentsLeftOut } } };
}

const FINDERS = {
  label: findLabel,
  pull_branch: findBranch,
  commit_branch: findBranch,
  line_comments: findLineComments,
};

/** The pull requests that may have set off a check: anyone can open one from the default branch into an older one. */
async function findCauses(lookups: Lookups, { received, receivedAt }: CheckInput) {
  const atHead: ChangedPull[] = [];
  let mayHaveMoved = false;
  for await (const pull of lookups.changedPulls()) {
    const ageMs = Date.parse(receivedAt) - pull.changedAtMs;
    if (ageMs > PULL_CAUSE_MS) break;
    if (pull.head === received.event.ci?.commit) atHead.push(pull);
    mayHaveMoved ||= pull.isMovable && ageMs <= MOVED_HEAD_MS;
  }
  return { atHead, isPossible: atHead.length > 0 || mayHaveMoved };
}

/** GitHub says of every App, a merge queue included, that it may not write. */
const provesRight = ({ event, isRepositorysOwn, defaultBranch }: ReceivedEvent): boolean =>
  event.kind === "merge" || (isRepositorysOwn === true && event.branch !== undefined && event.branch === defaultBranch);

/** Asks the forge what a delivery cannot be trusted with, or does not say. It rejects when the forge will not answer. */
export class ForgeChecks {
  readonly #identities: ExpiringCache<(account: Account) => boolean>;
  readonly #permissions: ExpiringCache<boolean>;

  constructor(
    private readonly asking: Operator & Pick<Inquiry, "signal" | "clock">,
    nowMs: () => number,
  ) {
    this.#identities = new ExpiringCache(nowMs);
    this.#permissions = new ExpiringCache(nowMs);
  }

  async check(given: CheckInput): Promise<Verdict> {
    const { forge, trigger, received } = given;
    const { path, account, lacks } = received;
    if (path === undefined || account === undefined) return { state: "refused", note: "It names nobody." };
    const inquiry = { ...this.asking, target: { forge, path } };
    const isOwn = await this.#identities.get(forge.url, () => identifyMayfly(inquiry));
    const ownAccount: Verdict = { state: "refused", note: `${account.login} is Mayfly's own account.` };
    if (isOwn(account) && received.event.kind !== "ci_failed") return ownAccount;

    const complete = async (): Promise<Verdict> =>
      lacks ? withLookups(inquiry, "lookup", (lookups) => FINDERS[lacks](lookups, given)) : { received };
    // Whether failed CI needs a sender who may write depends on its branch.
    const early = lacks === "commit_branch" ? await complete() : undefined;
    if (early && "state" in early) return early;
    if (isOwn(account))
      return given.isMended((early?.received ?? received).event.branch ?? "") ? (early ?? complete()) : ownAccount;
    const isAllowed = async (who: Account) => {
      const ask = () => withLookups(inquiry, "permission", (lookups) => lookups.mayWrite(who));
      const question = JSON.stringify([forge.url, path, who.login, who.id]);
      return isInvited(trigger, who.login) || (await this.#permissions.get(question, ask));
    };
    const refuse = ({ login }: Account, lead = ""): Verdict => ({
      state: "refused",
      note: `${lead}${login} may not write to ${path}, and is not among the actors.`,
    });
    const causes =
      received.isRelayed && trigger.actors !== "anyone"
        ? await withLookups(inquiry, "lookup", (lookups) => findCauses(lookups, given))
        : undefined;
    const isProven = provesRight(early?.received ?? received) && !causes?.isPossible;
    if (!isProven && !(await isAllowed(account)))
      return refuse(account, causes?.isPossible ? "A pull request may have set this off. " : "");
    // A service that is let in still answers whoever opens a pull request.
    for (const { number, author } of causes?.atHead ?? []) {
      if (!isOwn(author) && !(await isAllowed(author)))
        return refuse(author, `The commit is the head of pull request ${number}, whose author `);
    }
    return early ?? complete();
  }
}
