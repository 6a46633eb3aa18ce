import type { Octokit } from "@octokit/core";
import { composePaginateRest } from "@octokit/plugin-paginate-rest";
import * as z from "zod";
import type { Connection, Lookups, Subject, Thread } from "./forge.js";
import { absentOn, parseReply, tooManyPages } from "./http.js";
import { MAX_PAGES, PAGE_SIZE } from "./limits.js";
import { commentReply, grantsWrite, labelNames } from "./replies.js";

const side = z.object({ ref: z.string(), repo: z.object({ id: z.number() }).nullish() });
const pullSchema = z.object({ state: z.string(), head: side, base: side });

function placeOf({ path }: Connection) {
  const [owner = "", repo = ""] = path.split("/");
  return { owner, repo };
}

export function gitHubThread(connection: Connection, octokit: Octokit, { number }: Subject): Thread {
  const issue = { ...placeOf(connection), issue_number: number };
  const route = "/repos/{owner}/{repo}/issues/{issue_number}";
  return {
    async comment(body) {
      const { data } = await octokit.request(`POST ${route}/comments`, { ...issue, body });
      return parseReply(connection, commentReply, data).url;
    },
    async findComment(isWanted) {
      const query = { ...issue, per_page: PAGE_SIZE };
      let pages = 0;
      for await (const { data } of composePaginateRest.iterator(octokit, `GET ${route}/comments`, query)) {
        const found = parseReply(connection, commentReply.array(), data).find(isWanted);
        if (found) return found;
        if (++pages === MAX_PAGES) throw tooManyPages(connection);
      }
      return undefined;
    },
    async addLabels(labels) {
      const { data } = await octokit.request(`POST ${route}/labels`, { ...issue, labels: [...labels] });
      return parseReply(connection, labelNames, data);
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
      const { state, head, base } = parseReply(connection, pullSchema, reply.data);
      return { isOpen: state === "open", branch: head.repo && head.repo.id === base.repo?.id ? head.ref : undefined };
    },
  };
}
