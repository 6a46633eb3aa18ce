import type { Octokit } from "@octokit/core";
import * as z from "zod";
import type { Connection, Lookups, Subject, Thread } from "../forge.js";
import { absentOn, allOf, findIn, parseReply } from "../http.js";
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
import { itemsOf, placeOf } from "./pages.js";

const side = z.object({ ref: z.string(), repo: z.object({ id: z.number() }).nullish() });
const pullSchema = z.object({ state: z.string(), merged: z.boolean().optional(), head: side, base: side });
const changedPullSchema = listedPull
  .extend({ head: side.extend(listedPull.shape.head.shape), base: side })
  .transform((pull) => toChangedPull(pull, ownBranchOf(pull)));
const lineCommentSchema = z.object({
  pull_request_review_id: z.number().nullish(),
  path: z.string(),
  line: z.int().nullish(),
  original_line: z.int().nullish(),
  body: z.string(),
});

export function gitHubThread(connection: Connection, octokit: Octokit, { number }: Subject): Thread {
  const issue = { ...placeOf(connection), issue_number: number };
  const route = "/repos/{owner}/{repo}/issues/{issue_number}";
  return {
    async comment(body) {
      const { data } = await octokit.request(`POST ${route}/comments`, { ...issue, body });
      return parseReply(connection, commentReply, data).url;
    },
    findComment: (isWanted) =>
      findIn(itemsOf(connection, octokit, commentReply, "issues/{issue_number}/comments", issue), isWanted),
    async addLabels(labels) {
      const { data } = await octokit.request(`POST ${route}/labels`, { ...issue, labels: [...labels] });
      return parseReply(connection, namesReply, data);
    },
  };
}

export function gitHubLookups(connection: Connection, octokit: Octokit): Lookups {
  const place = placeOf(connection);
  return {
    async mayWrite({ login: username }) {
      const reply = await octokit
        .request("GET /repos/{owner}/{repo}/collaborators/{username}/permission", { ...place, username })
        .catch(absentOn(404));
      return reply !== undefined && parseReply(connection, grantsWrite, reply.data);
    },
    async pull(pull_number) {
      const reply = await octokit
        .request("GET /repos/{owner}/{repo}/pulls/{pull_number}", { ...place, pull_number })
        .catch(absentOn(404));
      if (reply === undefined) return undefined;
      const pull = parseReply(connection, pullSchema, reply.data);
      return toPullState(pull, ownBranchOf(pull));
    },
    changedPulls: () =>
      itemsOf(connection, octokit, changedPullSchema, "pulls", { state: "all", sort: "updated", direction: "desc" }),
    async lineComments({ number: pull_number, id }) {
      const listed = itemsOf(connection, octokit, lineCommentSchema, "pulls/{pull_number}/comments", { pull_number });
      return (await allOf(listed))
        .filter((each) => each.pull_request_review_id === id)
        .map(({ path, line, original_line, body }) => ({ path, line: line ?? original_line ?? undefined, body }));
    },
    async remarks(number) {
      const list = <Item>(schema: z.ZodType<Item>, route: string, which: Record<string, number>) =>
        allOf(itemsOf(connection, octokit, schema, route, which));
      const comments = await list(remarkReply, "issues/{issue_number}/comments", { issue_number: number });
      const reviews = await list(remarkReply.extend({ id: z.number() }), "pulls/{pull_number}/reviews", {
        pull_number: number,
      });
      const onLines = await list(remarkReply.extend(lineCommentSchema.shape), "pulls/{pull_number}/comments", {
        pull_number: number,
      });
      // One on a line was written when its review was begun, which may be long before that was sent.
      const sentAt = new Map(reviews.map((review) => [review.id, review.submitted_at]));
      return [
        ...[...comments, ...reviews].map(toRemark),
        ...onLines.map((each) => ({
          ...toRemark({ ...each, submitted_at: sentAt.get(each.pull_request_review_id ?? 0) }),
          path: each.path,
          line: each.line ?? each.original_line ?? undefined,
        })),
      ];
    },
    async branchAt(commit_sha, preferred) {
      const reply = await octokit
        .request("GET /repos/{owner}/{repo}/commits/{commit_sha}/branches-where-head", { ...place, commit_sha })
        .catch(absentOn(404, 422));
      const names = parseReply(connection, namesReply, reply?.data ?? []);
      return names.includes(preferred) ? preferred : names[0];
    },
  };
}

const ownBranchOf = ({ head, base }: Pick<z.output<typeof pullSchema>, "head" | "base">): string | undefined =>
  head.repo && head.repo.id === base.repo?.id ? head.ref : undefined;
