import type { Clock } from "../base/clock.js";
import type { Secret } from "../base/secret.js";
import type { Need } from "../journal/events/forge.js";
import type { SecretSource } from "../spec/grant/secret-grant.js";
import type { TriggerEvent } from "../spec/trigger.js";

/** A forge as the operator described it. It holds no secret's value. */
export interface ForgeConfig {
  readonly type: string;
  readonly host: string;
  /** With no last slash. */
  readonly url: string;
  /** Likewise. A plain git server has none. */
  readonly apiUrl: string | undefined;
  /** Its repositories' paths may have more than two parts. */
  readonly hasSubgroups?: boolean;
  /** The App's id, or a user's name. */
  readonly account: string;
  /** The operator's own, from which a run's are minted. `key` is its place in the config. */
  readonly credential: { readonly from: SecretSource; readonly key: string; readonly isPrivateKey: boolean };
  readonly usesSsh: boolean;
  readonly knownHosts?: string | undefined;
  /** Sent with a token to git, in place of `account`. */
  readonly gitUser?: string;
  /** The push may change CI's workflows. */
  readonly workflows?: boolean;
  readonly agit?: boolean | undefined;
  /** Absent: its webhooks are refused. */
  readonly webhookSecret?: SecretSource | undefined;
}

/** One repository on one forge. */
export interface Target {
  readonly forge: ForgeConfig;
  /** Such as `acme/app`. */
  readonly path: string;
}

export interface Connection extends Target {
  readonly fetch: typeof fetch;
  readonly clock: Clock;
  /** Reads the operator's credential, once. */
  credential(): Promise<Secret>;
  /** Gives the value back, and keeps it out of every later error. */
  conceal(value: string): Secret;
  redact(text: string): string;
  containsSecret(bytes: Uint8Array): boolean;
}

export interface Minted {
  /** A token, or with `sshUrl` a private key. */
  readonly value: Secret;
  readonly sshUrl?: string;
  readonly expiresAt?: Date;
  /** The forge confirmed that it reaches this repository alone, which its kind does not always promise. */
  readonly isConfined?: boolean;
}

/** All that revoking takes. */
export interface Handle {
  readonly name: string;
  readonly need: Need;
  /** Only for a forge that revokes by value. */
  readonly value?: Secret | undefined;
}

export interface Proposal {
  readonly branch: string;
  readonly commit: string;
  readonly base: string;
  readonly title: string;
  readonly body: string;
}

export interface PullRequest {
  readonly number: number;
  readonly url: string;
}

export interface Status {
  readonly context: string;
  readonly description: string;
}

export interface PullRequests {
  /** Sent once, unless a rate limit turns it away. */
  create(proposal: Proposal): Promise<PullRequest>;
  /** The one from this branch that is open or has this commit. Never a fork's. */
  find(proposal: Proposal): Promise<PullRequest | undefined>;
  /** Gives its words to the one that an AGit push of this commit opened. */
  adopt?(proposal: Proposal): Promise<PullRequest>;
  /** Whether the commit has this status, from this run: the description names it. */
  isMarked(commit: string, status: Status, pull: PullRequest): Promise<boolean>;
  markPassed(commit: string, status: Status, pull: PullRequest): Promise<void>;
}

export type Subject = Pick<NonNullable<TriggerEvent["subject"]>, "type" | "number" | "url">;

export interface Account {
  readonly login: string;
  /** GitLab knows a member by id, and names a token's user after the token. */
  readonly id?: number | undefined;
  readonly name?: string | undefined;
}

export interface Comment {
  readonly url: string;
  readonly body: string;
  readonly author: Account;
}

/** One issue or pull request. */
export interface Thread {
  /** Sent once, unless a rate limit turns it away. Gives its URL. */
  comment(body: string): Promise<string>;
  findComment(isWanted: (comment: Comment) => boolean): Promise<Comment | undefined>;
  /** Gives all the labels that it then has. */
  addLabels(labels: readonly string[]): Promise<string[]>;
}

export interface PullState {
  readonly isOpen: boolean;
  readonly isMerged: boolean;
  /** The branch that it goes into. */
  readonly base: string;
  /** Absent for a fork's. */
  readonly branch: string | undefined;
}

export interface ChangedPull {
  readonly number: number;
  readonly author: Account;
  /** The commit at its head. */
  readonly head: string;
  /** Its head is no branch of this repository and is not merged, so its author can still move it. */
  readonly isMovable: boolean;
  readonly changedAtMs: number;
}

export interface LabelChange {
  readonly id: number;
  readonly label: string;
  readonly isAdded: boolean;
  readonly by: string;
}

export interface Review {
  /** The pull request's. */
  readonly number: number;
  /** Only GitHub's deliveries give it. */
  readonly id: number | undefined;
  readonly by: Account;
}

export type LineComment = NonNullable<TriggerEvent["lineComments"]>[number];

/** A comment on a pull request, a review's own text, or a comment on a line. */
export interface Remark {
  readonly author: Account;
  readonly body: string;
  readonly atMs: number;
  readonly path?: string | undefined;
  readonly line?: number | undefined;
}

export interface Lookups {
  /** Rejects when the forge will not say. */
  mayWrite(account: Account): Promise<boolean>;
  /** Nothing for one that was deleted. */
  pull(number: number): Promise<PullState | undefined>;
  /** Open or not, the last changed first. Pages are read only as they are needed. */
  changedPulls(): AsyncIterable<ChangedPull>;
  /** With no `id`: those of the reviewer's last review or, on GitLab, all of theirs that are unresolved. */
  lineComments(review: Review): Promise<LineComment[]>;
  /** In no order, and less those that are unsent or known to be resolved. */
  remarks(number: number): Promise<Remark[]>;
  /** Oldest first. For a forge whose deliveries do not say. */
  labelChanges?(number: number, since: Date): Promise<LabelChange[]>;
  /** A branch whose tip is this commit: `preferred`, if that is one. For a forge whose deliveries do not say. */
  branchAt?(commit: string, preferred: string): Promise<string | undefined>;
}

export interface NewBranch {
  readonly name: string;
  /** Its commits will have some of these as author and committer. */
  readonly emails: readonly string[];
  /** The operator has chosen the name on its commits. */
  readonly isNamed?: boolean;
  readonly isSigned?: boolean;
  /** The commit that it starts from, if that is known. */
  readonly base: string | undefined;
}

/** What a run will ask of a forge once its gate has passed. */
export interface Intent {
  /** Absent where Mayfly's credential makes no branch. */
  readonly branch: NewBranch | undefined;
  readonly proposes: boolean;
  /** A token has been made already, which proves that one can be. */
  readonly hasMinted: boolean;
}

export interface Obstacle {
  /** `possible`: it depends on the agent's work, or on what the forge does not show. `unseen`: it may not exist at all. */
  readonly certainty: "certain" | "possible" | "unseen";
  readonly problem: string;
  readonly remedy: string;
}

/** Mints a token that reads the repository, and revokes it after the work. */
export type WithToken = <Value>(work: (token: Secret) => Promise<Value>) => Promise<Value>;

export interface Forge {
  /** Where each token leaves a user behind, the controller reads with the credential that it would mint with. */
  readonly looksUpAsOperator?: boolean;
  readonly revokesByValue: boolean;
  /** Rejects, with the cause and its remedy, unless these needs can be met. Mints nothing. */
  verify(needs: readonly Need[], signal: AbortSignal): Promise<void>;
  /** The repository's rules and settings that stand in the way. */
  findObstacles(intent: Intent, withToken: WithToken, signal: AbortSignal): Promise<Obstacle[]>;
  /** Mints nothing. */
  hasCommit?(commit: string, signal: AbortSignal): Promise<boolean>;
  /** Whether one of the repository's own branches is known to hold this commit. `likely` is a branch to try early. */
  isOnBranch?(commit: string, likely: string | undefined, token: Secret, signal: AbortSignal): Promise<boolean>;
  mint(need: Need, name: string, signal: AbortSignal): Promise<Minted>;
  /** For a forge that does not know a new token at once. */
  awaitUsable?(token: Secret, signal: AbortSignal): Promise<void>;
  /** Resolves only when the credential no longer works, also if it was never made. */
  revoke(handle: Handle, signal: AbortSignal): Promise<void>;
  pullRequests(token: Secret, signal: AbortSignal): PullRequests;
  thread(token: Secret, subject: Subject, signal: AbortSignal): Thread;
  lookups(token: Secret, signal: AbortSignal): Lookups;
  /** Gives a test of whether an account is the one that Mayfly acts as. Mints nothing. */
  identify(signal: AbortSignal): Promise<(account: Account) => boolean>;
}
