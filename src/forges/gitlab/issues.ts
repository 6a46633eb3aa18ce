import * as z from "zod";
import type { Secret } from "../../base/secret.js";
import type { Account, Connection, Lookups, Subject, Thread } from "../forge.js";
import { absentOn, jsonApi } from "../http.js";
import { timeMs } from "../replies.js";
import { GITLAB_LEVELS, projectOf } from "./scopes.js";

const noteSchema = z.object({
  id: z.number(),
  body: z.string(),
  author: z.object({ username: z.string(), name: z.string() }),
});
const lineNoteSchema = z.object({
  body: z.string(),
  author: z.object({ id: z.number().optional() }),
  system: z.boolean().nullish(),
  internal: z.boolean().nullish(),
  resolved: z.boolean().nullish(),
  position: z.object({ new_path: z.string(), new_line: z.int().nullish(), old_line: z.int().nullish() }).nullish(),
});
const remarkSchema = lineNoteSchema.extend({
  author: z.object({ id: z.number(), username: z.string() }),
  created_at: timeMs,
});
const memberSchema = z.object({ access_level: z.number(), state: z.string() });
const mergeSchema = z.object({
  state: z.string(),
  source_branch: z.string(),
  source_project_id: z.number().nullish(),
  target_project_id: z.number(),
});
const changedMergeSchema = mergeSchema
  .extend({
    iid: z.int(),
    author: z.object({ id: z.number(), username: z.string(), name: z.string().optional() }).nullish(),
    sha: z.string().nullish(),
    updated_at: timeMs,
  })
  .transform(({ author, ...merge }) => ({
    number: merge.iid,
    author: { login: author?.username ?? "ghost", id: author?.id, name: author?.name },
    head: merge.sha ?? "",
    isMovable: merge.state !== "merged" && merge.source_project_id !== merge.target_project_id,
    changedAtMs: merge.updated_at,
  }));

export const openApi = (connection: Connection, token: Secret, signal: AbortSignal) =>
  jsonApi(connection, `Bearer ${token.reveal()}`, signal, "per_page");

/** Each project access token has a user of its own, which bears the token's name. */
export const isMayflysBot = ({ login, name = "" }: Account): boolean =>
  /^project_\d+_bot/.test(login) && name.startsWith("mayfly-");

export function gitLabThread(connection: Connection, token: Secret, subject: Subject, signal: AbortSignal): Thread {
  const api = openApi(connection, token, signal);
  const path = `${projectOf(connection)}/${subject.type === "issue" ? "issues" : "merge_requests"}/${subject.number}`;
  const note = noteSchema.transform(({ id, body, author }) => ({
    url: `${subject.url}#note_${id}`,
    body,
    author: { login: author.username, name: author.name },
  }));
  const labelled = z.object({ labels: z.array(z.string()) });
  return {
    comment: async (body) => (await api.read(note, "POST", `${path}/notes`, { body })).url,
    findComment: (isWanted) => api.search(note, `${path}/notes`, {}, isWanted),
    addLabels: async (labels) => (await api.read(labelled, "PUT", path, { add_labels: labels.join(",") })).labels,
  };
}

export function gitLabLookups(connection: Connection, token: Secret, signal: AbortSignal): Lookups {
  const api = openApi(connection, token, signal);
  const project = projectOf(connection);
  return {
    async mayWrite({ id }) {
      if (id === undefined) return false;
      const member = await api.read(memberSchema, "GET", `${project}/members/all/${id}`).catch(absentOn(404));
      return member?.state === "active" && member.access_level >= GITLAB_LEVELS.Developer;
    },
    async pull(number) {
      const merge = await api
        .read(mergeSchema.extend({ target_branch: z.string() }), "GET", `${project}/merge_requests/${number}`)
        .catch(absentOn(404));
      if (merge === undefined) return undefined;
      const isOwn = merge.source_project_id === merge.target_project_id;
      return {
        isOpen: ["opened", "locked"].includes(merge.state),
        isMerged: merge.state === "merged",
        base: merge.target_branch,
        branch: isOwn ? merge.source_branch : undefined,
      };
    },
    changedPulls: () =>
      api.items(changedMergeSchema, `${project}/merge_requests`, {
        state: "all",
        order_by: "updated_at",
        sort: "desc",
      }),
    async remarks(number) {
      const notes = await api.list(remarkSchema, `${project}/merge_requests/${number}/notes`, { sort: "asc" });
      return notes
        .filter(({ system, internal, resolved }) => !system && !internal && !resolved)
        .map(({ body, author: { id, username: login }, created_at: atMs, position: at }) => ({
          ...{ author: { id, login }, body, atMs },
          ...(at && { path: at.new_path, line: at.new_line ?? at.old_line ?? undefined }),
        }));
    },
    async lineComments({ number, by }) {
      const notes = await api.list(lineNoteSchema, `${project}/merge_requests/${number}/notes`, { sort: "asc" });
      return notes.flatMap(({ body, author, system, internal, resolved, position: at }) =>
        at && author.id === by.id && !system && !internal && !resolved
          ? [{ path: at.new_path, line: at.new_line ?? at.old_line ?? undefined, body }]
          : [],
      );
    },
  };
}
