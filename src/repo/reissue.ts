// Puts a run's commits under the operator's name and signature. The inspector reads the old ones and keeps the new, but
// each new one is worded here, so that the key signs nothing else: a commit of that name which descends from the base.
import * as z from "zod";
import { listOf } from "../base/list-schema.js";
import { callback } from "../jail/loans.js";
import { idSchema } from "./answers.js";
import { formatCommit } from "./commit-text.js";
import { REPO_LIMITS } from "./limits.js";
import { idOf } from "./objects.js";
import type { Quarantine } from "./quarantine.js";

export interface Committer {
  /** A name, and an address in angle brackets. */
  readonly identity: string;
  readonly sign: ((content: Buffer) => string) | undefined;
}

const date = z.string().regex(/^\d{1,12} [+-]\d{4}$/);
const draftSchema = z.strictObject({
  tree: idSchema,
  parents: listOf(idSchema, REPO_LIMITS.parents),
  authoredAt: date,
  committedAt: date,
  message: z.instanceof(Buffer),
});

/** Gives the new commit's content. */
export type Issue = (draft: z.output<typeof draftSchema>) => Promise<Buffer>;

/** Gives the commit that takes this checked one's place. */
export async function reissueCommits(quarantine: Quarantine, tip: string, committer: Committer, signal: AbortSignal) {
  const { inspector, start, lineage } = quarantine;
  const { identity, sign } = committer;
  const issued = new Set<string>();
  let count = 0;
  const issue: Issue = callback([draftSchema], ({ tree, parents, authoredAt, committedAt, message }) => {
    const descends =
      parents.length > 0 &&
      parents.every((parent) => parent === start || parent === lineage?.target || issued.has(parent));
    if (!descends || ++count > REPO_LIMITS.commits) throw inspector.reject("asked for a commit that is not the run's");
    const text = {
      author: `${identity} ${authoredAt}`,
      committer: `${identity} ${committedAt}`,
      message: `${message}`,
    };
    const content = formatCommit(tree, parents, { ...text, signature: sign?.(formatCommit(tree, parents, text)) });
    issued.add(idOf({ type: "commit", content }));
    return content;
  });
  const commit = await inspector.ask("reissue", idSchema, tip, issue, signal);
  if (!issued.has(commit)) throw inspector.reject("named a commit that was not issued");
  return commit;
}
