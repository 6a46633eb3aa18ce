import * as z from "zod";

/** It goes into a header, and to git's credential helper as one line. */
export const tokenText = z.string().regex(/^[!-~]{8,4096}$/);
export const webUrl = z.url({ protocol: /^https?$/ }).max(2000);

/** As GitHub and Gitea give them. */
export const commentReply = z
  .object({ html_url: webUrl, body: z.string().nullish(), user: z.object({ login: z.string() }).nullish() })
  .transform(({ html_url, body, user }) => ({ url: html_url, body: body ?? "", author: { login: user?.login ?? "" } }));
export const namesReply = z.array(z.object({ name: z.string() }).transform(({ name }) => name));
export const grantsWrite = z
  .object({ permission: z.string() })
  .transform(({ permission }) => ["write", "admin", "owner"].includes(permission));

export const listedStatus = z.object({ description: z.string().nullish() });

export const timeMs = z.iso.datetime({ offset: true }).transform(Date.parse);

/** What GitHub and Gitea list alike of a pull request. Each says in its own way which repository a side is in. */
export const listedPull = z.object({
  number: z.int(),
  user: z.object({ login: z.string() }).nullish(),
  head: z.object({ sha: z.string() }),
  merged_at: z.string().nullish(),
  updated_at: timeMs,
});

export const toChangedPull = (pull: z.output<typeof listedPull>, ownBranch: string | undefined) => ({
  number: pull.number,
  author: pull.user ?? { login: "ghost" },
  head: pull.head.sha,
  isMovable: !pull.merged_at && ownBranch === undefined,
  changedAtMs: pull.updated_at,
});

export const toPullRequest = ({ number, html_url }: { number: number; html_url: string }) => ({
  number,
  url: html_url,
});

/** A comment or a review, as GitHub and Gitea give them. A review that is not yet sent has no time. */
export const remarkReply = z.object({
  user: z.object({ login: z.string() }).nullish(),
  body: z.string().nullish(),
  state: z.string().optional(),
  created_at: timeMs.nullish(),
  submitted_at: timeMs.nullish(),
});

export const toRemark = ({ user, body, state, created_at, submitted_at }: z.output<typeof remarkReply>) => ({
  author: user ?? { login: "ghost" },
  body: (state !== "PENDING" && body) || "",
  atMs: submitted_at ?? created_at ?? 0,
});

export const toPullState = (
  pull: { state: string; merged?: boolean | undefined; base: { ref: string } },
  ownBranch: string | undefined,
) => ({
  isOpen: pull.state === "open",
  isMerged: pull.merged === true,
  base: pull.base.ref,
  branch: ownBranch,
});
