import * as z from "zod";
import type { Secret } from "../../base/secret.js";
import type { Connection, LabelChange, Lookups, Remark, Subject, Thread } from "../forge.js";
import { absentOn, ForgeError, hasStatus, jsonApi, tooManyPages } from "../http.js";
import { repositoryOf } from "../hub-routes.js";
import { MAX_PAGES, PAGE_SIZE } from "../limits.js";
import {
  commentReply,
  grantsWrite,
  listedPull,
  namesReply,
  remarkReply,
  toChangedPull,
  toPullState,
  toRemark,
} from "../replies.js";
import { sameName } from "../target.js";

const user = z.object({ login: z.string() });
const side = z.object({ ref: z.string(), repo_id: z.number() });
const pullSchema = z.object({ state: z.string(), merged: z.boolean().optional(), head: side, base: side });
const changedPullSchema = listedPull
  .extend({ head: side.extend(listedPull.shape.head.shape), base: side })
  .transform((pull) => toChangedPull(pull, ownBranchOf(pull)));
const branchSchema = z.object({ name: z.string(), commit: z.object({ id: z.string() }) });
const reviewSchema = z.object({ id: z.number(), user: user.nullish(), state: z.string() });
const lineCommentSchema = z.object({
  path: z.string(),
  position: z.int(),
  original_position: z.int(),
  body: z.string(),
});
const timelineSchema = z
  .array(
    z.object({
      id: z.number(),
      type: z.string(),
      body: z.string(),
      user: user.nullish(),
      label: z.object({ name: z.string() }).nullish(),
    }),
  )
  .nullable();

export function giteaThread(connection: Connection, token: Secret, { number }: Subject, signal: AbortSignal): Thread {
  const api = jsonApi(connection, `token ${token.reveal()}`, signal);
  const issue = `${repositoryOf(connection)}/issues/${number}`;
  return {
    comment: async (body) => (await api.read(commentReply, "POST", `${issue}/comments`, { body })).url,
    findComment: (isWanted) => api.search(commentReply, `${issue}/comments`, {}, isWanted),
    addLabels: (labels) => api.read(namesReply, "POST", `${issue}/labels`, { labels }),
  };
}

export function giteaLookups(connection: Connection, token: Secret, signal: AbortSignal): Lookups {
  const { forge, path } = connection;
  const api = jsonApi(connection, `token ${token.reveal()}`, signal);
  const repository = repositoryOf(connection);

  /** Those who can be assigned are those who can write, except that an organisation's teams add readers. */
  async function isAssignable(login: string): Promise<boolean> {
    const hasNoTeams = await api.send("GET", `${repository}/teams`).then(
      () => false,
      (error) => hasStatus(error, 405),
    );
    if (!hasNoTeams) {
      const message = `${forge.host} tells only an administrator of ${path} who may write to it.`;
      throw new ForgeError(403, message, `Make ${forge.account} its administrator, or list people under actors.`);
    }
    const people = await api.read(user.array(), "GET", `${repository}/assignees`);
    return people.some((each) => sameName(each.login, login));
  }

  return {
    async mayWrite({ login }) {
      try {
        return await api.read(
          grantsWrite,
          "GET",
          `${repository}/collaborators/${encodeURIComponent(login)}/permission`,
        );
      } catch (error) {
        if (hasStatus(error, 403)) return isAssignable(login);
        return absentOn(404)(error) ?? false;
      }
    },
    async pull(number) {
      const pull = await api.read(pullSchema, "GET", `${repository}/pulls/${number}`).catch(absentOn(404));
      return pull && toPullState(pull, ownBranchOf(pull));
    },
    changedPulls: () => api.items(changedPullSchema, `${repository}/pulls`, { state: "all", sort: "recentupdate" }),
    async lineComments({ number, by }) {
      const reviews = `${repository}/pulls/${number}/reviews`;
      const review = (await api.list(reviewSchema, reviews)).findLast(
        ({ user, state }) => user && sameName(user.login, by.login) && !["PENDING", "REQUEST_REVIEW"].includes(state),
      );
      const comments = review && (await api.read(lineCommentSchema.array(), "GET", `${reviews}/${review.id}/comments`));
      // A position here is a line's number, in the new file or the old, and the other one is 0.
      return (comments ?? []).map(({ path, position, original_position, body }) => ({
        path,
        line: position || original_position || undefined,
        body,
      }));
    },
    async remarks(number) {
      const reviews = `${repository}/pulls/${number}/reviews`;
      const sent = (await api.list(remarkReply.extend({ id: z.number(), comments_count: z.int() }), reviews)).filter(
        ({ state }) => state !== "PENDING",
      );
      const comments = await api.read(remarkReply.array(), "GET", `${repository}/issues/${number}/comments`);
      const remarks: Remark[] = [...comments, ...sent].map(toRemark);
      const onLine = remarkReply.extend({ ...lineCommentSchema.shape, resolver: user.nullish() }).array();
      for (const review of sent.filter(({ comments_count }) => comments_count > 0)) {
        for (const each of await api.read(onLine, "GET", `${reviews}/${review.id}/comments`)) {
          const line = each.position || each.original_position || undefined;
          // It was written when its review was begun, which may be long before that was sent.
          if (!each.resolver) remarks.push({ ...toRemark(each), atMs: toRemark(review).atMs, path: each.path, line });
        }
      }
      return remarks;
    },
    async labelChanges(number, since) {
      const changes: LabelChange[] = [];
      // This list links to no next page, and is filtered after it is cut, so only an empty page is its end.
      for (let page = 1; page <= MAX_PAGES; page++) {
        const query = new URLSearchParams({ since: since.toISOString(), limit: `${PAGE_SIZE}`, page: `${page}` });
        const entries = await api.read(timelineSchema, "GET", `${repository}/issues/${number}/timeline?${query}`);
        if (!entries?.length) return changes;
        for (const { id, type, body, user, label } of entries) {
          if (type === "label" && label && user)
            changes.push({ id, label: label.name, isAdded: body === "1", by: user.login });
        }
      }
      throw tooManyPages(connection);
    },
    async branchAt(commit, preferred) {
      const isAt = (branch: z.output<typeof branchSchema>) => branch.commit.id === commit;
      const route = `${repository}/branches/${encodeURIComponent(preferred)}`;
      const first = await api.read(branchSchema, "GET", route).catch(absentOn(404));
      return (first && isAt(first) ? first : await api.search(branchSchema, `${repository}/branches`, {}, isAt))?.name;
    },
  };
}

/** A pull request made by a push to `refs/for/` has a ref there, and no branch. */
const ownBranchOf = ({ head, base }: Pick<z.output<typeof pullSchema>, "head" | "base">): string | undefined =>
  head.repo_id === base.repo_id && !head.ref.startsWith("refs/") ? head.ref : undefined;
