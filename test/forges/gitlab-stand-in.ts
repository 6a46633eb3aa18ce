import { type Call, lastChangedFirst, type Reply, startStandIn, type Token } from "./stand-in.js";

export const PERSONAL_TOKEN = "the-maintainers-own-token";
const HOST = "gitlab.test";
const PROJECT = "/api/v4/projects/acme%2Fteam%2Fapp";

const refuse = (status: number, message: unknown): Reply => [status, { message }];
const has = ({ rights }: Token, ...scopes: string[]) => scopes.some((scope) => rights.includes(scope));

/** GitLab with one project, acme/team/app. */
export async function startGitLab() {
  const pulls: any[] = [];
  const statuses: any[] = [];
  const comments: any[] = [];
  const labels: string[] = [];
  /** Access levels, by user id. */
  const members: Record<string, number> = { 1: 30, 2: 20 };

  /** `pushRule` is absent on the free tier. */
  const settings = { project: {}, protections: [] as object[], pushRule: undefined as unknown, allowsTokens: true };
  const pipelines: any[] = [];

  /** Without a pipeline to join, a status makes one. Either way, that becomes the head of its branch's merge requests. */
  function createStatus(sha: string, body: any): Reply {
    const named = (each: any) =>
      [each.id, undefined].includes(body.pipeline_id) && [each.ref, undefined].includes(body.ref);
    let pipeline = pipelines.findLast((each) => each.sha === sha && named(each));
    if (pipeline === undefined) {
      const ref = body.ref ?? pulls.find((each) => each.sha === sha)?.source_branch;
      pipeline = { id: pipelines.length + 1, sha, ref, source: "external", status: "success" };
      pipelines.push(pipeline);
    }
    for (const pull of pulls) if (pull.source_branch === pipeline.ref) pull.head_pipeline = pipeline;
    return [201, { id: statuses.push({ ...body, sha, pipeline_id: pipeline.id }) }];
  }

  function pipelinesOf({ iid, source_branch }: any) {
    const on = (ref: string) => pipelines.filter((each) => each.ref.startsWith(ref)).reverse();
    return [...on(`refs/merge-requests/${iid}/`), ...on(source_branch)];
  }

  function answerThread(route: string, { url, body }: Call, token: Token): Reply {
    if (route.startsWith("GET")) return forge.page(url, comments);
    if (!has(token, "api") || (route.includes("merge_requests") && has(token, "level 20")))
      return refuse(403, "insufficient_scope");
    if (route.startsWith("PUT")) {
      labels.push(...body.add_labels.split(","));
      return [200, { labels }];
    }
    const author = { username: `project_1_bot_${token.id}`, name: token.name };
    comments.push({
      id: comments.length + 1,
      body: body.body,
      author: { id: 99, ...author },
      created_at: new Date().toISOString(),
    });
    return [201, comments.at(-1)];
  }

  function answerTokens(route: string, { url, body }: Call): Reply {
    if (route === "GET /access_tokens") {
      return forge.page(
        url,
        forge.minted.map(({ id, name, token }) => ({ id, name, active: Boolean(forge.live(token)) })),
      );
    }
    if (route === "POST /access_tokens") {
      if (!settings.allowsTokens) return refuse(400, "User does not have permission to create project access token");
      if (!/^\d{4}-\d\d-\d\d$/.test(body.expires_at)) return refuse(400, "expires_at is invalid");
      const rights = [...body.scopes, `level ${body.access_level ?? 40}`];
      const { id, token } = forge.issue("glpat-", {
        name: body.name,
        rights,
        expiresAtMs: Date.parse(body.expires_at),
      });
      return [201, { id, token, expires_at: body.expires_at }];
    }
    const token = forge.minted.find(({ id }) => route === `DELETE /access_tokens/${id}`);
    if (!token || token.revoked) return refuse(404, "404 Not Found");
    token.revoked = true;
    return [204];
  }

  function createMerge(request: any): Reply {
    const sha = forge.tipOf(request.source_branch);
    if (!sha || !forge.tipOf(request.target_branch)) return refuse(400, "branch does not exist");
    if (
      pulls.some(
        (each) =>
          each.source_branch === request.source_branch && each.state === "opened" && each.source_project_id === 1,
      )
    ) {
      return refuse(409, ["Another open merge request already exists for this source branch"]);
    }
    const iid = pulls.length + 1;
    const web_url = `https://${HOST}/acme/team/app/-/merge_requests/${iid}`;
    pulls.push({ ...request, iid, web_url, sha, state: "opened", source_project_id: 1, target_project_id: 1 });
    return [201, pulls.at(-1)];
  }

  function answer(call: Call): Reply {
    const { method, url, bearer, body } = call;
    const token = forge.live(bearer);
    if (!token && bearer !== PERSONAL_TOKEN) return refuse(401, "401 Unauthorized");
    if (!url.pathname.startsWith(PROJECT)) return refuse(404, "404 Project Not Found");
    const route = `${method} ${url.pathname.slice(PROJECT.length)}`;
    if (route.includes("/access_tokens")) return token ? refuse(403, "403 Forbidden") : answerTokens(route, call);
    if (!token && route.endsWith("/notes")) return forge.page(url, comments);
    if (token && /^PUT |\/notes$/.test(route)) return answerThread(route, call, token);
    const isAllowed =
      !token || (method === "GET" ? has(token, "api", "read_api") : has(token, "api") && !has(token, "level 20"));
    if (!isAllowed) return refuse(403, "insufficient_scope");
    const [, member] = /^GET \/members\/all\/(\d+)$/.exec(route) ?? [];
    if (member && members[member]) return [200, { access_level: members[member], state: "active" }];
    const merge = pulls.find(({ iid }) => route === `GET /merge_requests/${iid}`);
    if (merge) return [200, merge];
    const piped = pulls.find(({ iid }) => route === `GET /merge_requests/${iid}/pipelines`);
    if (piped) return forge.page(url, pipelinesOf(piped));
    const [, branch] = /^GET \/repository\/branches\/(.+)$/.exec(route) ?? [];
    if (branch && forge.hasBranch(branch)) return [200, {}];
    const [, listed] = /^GET \/repository\/commits\/(\w+)\/statuses$/.exec(route) ?? [];
    if (listed)
      return forge.page(
        url,
        statuses.filter(({ sha }) => sha === listed),
      );
    switch (route.replace(/[0-9a-f]{40}$/, "SHA")) {
      case "GET ":
        return [200, { id: 1, ...settings.project }];
      case "GET /protected_branches":
        return forge.page(url, settings.protections);
      case "GET /push_rule":
        return settings.pushRule === undefined ? refuse(404, "404 Not Found") : [200, settings.pushRule];
      case "GET /issues/1":
        return [200, { title: "It is broken" }];
      case "GET /jobs/1/trace":
        return [200, "the job's log"];
      case "GET /repository/files/src%2Fa.txt/raw":
        return [200, "old\n"];
      case "GET /merge_requests":
        if (url.searchParams.get("order_by") === "updated_at") return forge.page(url, lastChangedFirst(pulls));
        return forge.page(
          url,
          pulls.filter((each) => each.source_branch === url.searchParams.get("source_branch")),
        );
      case "POST /merge_requests":
        return createMerge(body);
      case "POST /statuses/SHA":
        return createStatus(route.slice(-40), body);
      default:
        return refuse(404, "404 Not Found");
    }
  }

  const forge = await startStandIn([HOST], {
    path: "acme/team/app",
    mayPull: (token) => has(token, "read_repository", "write_repository", "api"),
    mayPush: (token) => has(token, "write_repository", "api") && !has(token, "level 20"),
    answer,
  });
  const entry = { host: HOST, type: "gitlab", token: { file: forge.keep("token", PERSONAL_TOKEN) } };
  return {
    ...forge,
    pulls,
    statuses,
    comments,
    labels,
    settings,
    pipelines,
    config: { forges: [entry], upstream: forge.upstream },
  };
}
