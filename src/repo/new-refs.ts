// The refs that publishing creates, in a checkout or on a remote.
import { MayflyError } from "../base/errors.js";
import { asLines, type GitContext, tryGit } from "./git.js";
import { NO_OBJECT } from "./objects.js";
import type { Transport } from "./transport.js";

export const KEPT = "The work is kept; `mayfly diff` shows it.";

/** A ref that travels with the branch. Its object, and all that this needs, is in the quarantine's `baseGitDir`. */
export interface Attachment {
  readonly ref: string;
  readonly object: string;
  readonly from?: string | undefined;
}

export interface PublishOptions {
  readonly commit: string;
  readonly branch: string;
  /** With it, the branch is moved from this commit, and not created. */
  readonly from?: string | undefined;
  /** Created with the branch: in the same step where the server can, and otherwise just before it. */
  readonly alsoRefs?: readonly Attachment[] | undefined;
  /** In place of the one that fetched the source, whose credential may be able to read only. */
  readonly transport?: Transport | undefined;
  /** An earlier controller set out to create them, so look before acting: a branch at this commit is then ours. */
  readonly mayExist?: boolean | undefined;
  /** With it, the remote gets a pull request into this branch by AGit, and no branch. */
  readonly proposeInto?: string | undefined;
  readonly signal: AbortSignal;
}

export const refsOf = ({ commit, branch, from, alsoRefs = [] }: PublishOptions): Attachment[] => [
  ...alsoRefs,
  { ref: `refs/heads/${branch}`, object: commit, from },
];

/** Not cancellable, so that a run is never reported as cancelled with its branch made. */
export function updateRefs(git: GitContext, options: PublishOptions) {
  const input = asLines(refsOf(options).map(({ ref, object, from = NO_OBJECT }) => `update ${ref} ${object} ${from}`));
  const env = { GIT_COMMITTER_NAME: "Mayfly", GIT_COMMITTER_EMAIL: "mayfly@localhost" };
  return tryGit({ ...git, env }, ["update-ref", "--no-deref", "-m", "mayfly: published", "--stdin"], { input });
}

export const refused = (branch: string, cause: string, remedy: string) =>
  new MayflyError("publish_refused", `The branch ${branch} was not published: ${cause}`, `${remedy} ${KEPT}`);

export const taken = (branch: string) =>
  refused(
    branch,
    "it already exists, or another branch is in its way.",
    "Put {id} in publish.branch, or remove the other branch.",
  );
