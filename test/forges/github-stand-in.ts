import { generateKeyPairSync, verify } from "node:crypto";
import { type Call, lastChangedFirst, type Reply, startStandIn } from "./stand-in.js";

export const newAppKey = () =>
  generateKeyPairSync("rsa", {
    modulusLength: 2048,
    privateKeyEncoding: { type: "pkcs1", format: "pem" },
    publicKeyEncoding: { type: "spki", format: "pem" },
  });

export const LOG_HOST = "results7.blob.test";

const TIMING_OUT = `echo 'Unable to determine if workflow can be created or updated due to timeout; \`workflows\` scope may be required.'; exit 1`;
/** A workflow passes only if another branch has the same file. */
const COMPARING_WORKFLOWS = `git ls-tree -r "$3" .github/workflows | while read -r _ _ blob path; do
  git for-each-ref --format="%(objectname):$path" refs/heads | git cat-file --batch-check | grep -q "^$blob" && continue
  echo "refusing to allow a GitHub App to create or update workflow \\\`$path\\\` without \\\`workflows\\\` permission"; exit 1
done`;

const refuse = (status: number, message: string, errors?: unknown): Reply => [status, { message, errors }];

/** GitHub with the App 123 installed on acme/app. Under any other host it is Enterprise Server. */
export async function startGitHub(host = "github.com") {
  const { privateKey, publicKey } = newAppKey();
  const permissions: Record<string, string> = {
    contents: "write",
    pull_requests: "write",
    statuses: "write",
    issues: "write",
    metadata: "read",
    actions: "read",
  };
  const pulls: any[] = [];
  const statuses: any[] = [];
  const comments: any[] = [];
  const lineComments: any[] = [];
  /** `timeouts` counts the pushes whose comparison of workflows is yet to run out of time. */
  const settings = { repository: {}, rules: [] as object[], bypass: "never" as string | undefined, timeouts: 0 };
  const labels: string[] = [];
  const people: Record<string, string> = { alice: "write", rita: "read" };
  const api = host === "github.com" ? "https://api.github.com" : `https://${host}/api/v3`;

  function isApp(jwt: string): boolean {
    const [head, claims = "", signature = ""] = jwt.split(".");
    if (!verify("sha256", Buffer.from(`${head}.${claims}`), publicKey, Buffer.from(signature, "base64url")))
      return false;
    const { iss, iat, exp } = JSON.parse(Buffer.from(claims, "base64url").toString());
    const now = Date.now() / 1000;
    return String(iss) === "123" && iat <= now && exp > now && exp <= now + 600;
  }

  function answerApp(route: string, { bearer, body }: Call): Reply {
    if (!isApp(bearer)) return refuse(401, "A JSON web token could not be decoded");
    if (route === "GET /app") return [200, { slug: "mayfly-app" }];
    if (route === "GET /repos/acme/app/installation") return [200, { id: 7, permissions, suspended_at: null }];
    if (route !== "POST /app/installations/7/access_tokens") return refuse(404, "Not Found");
    const asked = Object.entries<string>(body.permissions ?? permissions);
    if (asked.some(([name, level]) => ![level, "write"].includes(permissions[name]!)))
      return refuse(422, "Not granted");
    if (String(body.repositories) !== "app") return refuse(422, "This stand-in gives tokens for one repository");
    const rights = asked.flatMap(([name, level]) => [...new Set([`${name}:read`, `${name}:${level}`])]);
    const { token, expiresAtMs } = forge.issue("ghs_", { rights, expiresAtMs: forge.time.nowMs() + 3600e3 });
    return [201, { token, expires_at: new Date(expiresAtMs).toISOString() }];
  }

  function createPull({ head, base, title, body }: any): Reply {
    if (!forge.tipOf(head) || !forge.tipOf(base) || body.length > 65_536) return refuse(422, "Validation Failed");
    if (pulls.some((pull) => pull.head.ref === head && pull.state === "open")) {
      return refuse(422, "Validation Failed", [{ message: `A pull request already exists for acme:${head}.` }]);
    }
    const number = pulls.length + 1;
    const html_url = `https://${host}/acme/app/pull/${number}`;
    pulls.push({
      number,
      html_url,
      state: "open",
      title,
      body,
      base: { ref: base, repo: { id: 1 } },
      head: { ref: head, sha: forge.tipOf(head), repo: { id: 1 } },
    });
    return [201, pulls.at(-1)];
  }

  function answerThread(route: string, { url, body }: Call): Reply {
    if (route.endsWith("/labels")) {
      labels.push(...body.labels);
      return [200, labels.map((name) => ({ name }))];
    }
    if (route.startsWith("GET")) return forge.page(url, comments);
    if (body.body.length > 65_536) return refuse(422, "Validation Failed");
    const html_url = `https://${host}/acme/app/issues/1#issuecomment-${comments.length}`;
    comments.push({
      html_url,
      body: body.body,
      user: { login: "mayfly-app[bot]" },
      created_at: new Date().toISOString(),
    });
    return [201, comments.at(-1)];
  }

  const branchesAt = (commit: string) =>
    forge.repo
      .git("for-each-ref", "--format=%(refname:short)", "--points-at", commit, "refs/heads")
      .split("\n")
      .filter(Boolean);

  function answer(call: Call): Reply {
    const { method, url, body } = call;
    if (url.host === LOG_HOST) return url.search === "?sig=signed" && !call.bearer ? [200, "the job's log"] : [403];
    const path = (url.origin + url.pathname)
      .replace(api, "")
      .replace(/^\/(repositories\/1|repos\/acme\/app)\b/i, "/repos/acme/app");
    const route = `${method} ${path}`;
    if (/\/installation$|^GET \/app$|\/app\/installations\//.test(route)) return answerApp(route, call);
    const token = forge.live(call.bearer);
    if (!token) return refuse(401, "Bad credentials");
    const given = (right: string, reply: () => Reply) =>
      token.rights.includes(right) ? reply() : refuse(403, "Resource not accessible by integration");
    const [, thread] = /\/acme\/app\/issues\/(\d+)\/(comments|labels)$/.exec(route) ?? [];
    const pullOf = (number: string) => pulls.find((each) => each.number === Number(number));
    const threadRight = `${thread && pullOf(thread) ? "pull_requests" : "issues"}:${method === "GET" ? "read" : "write"}`;
    if (thread) return given(threadRight, () => answerThread(route, call));
    const [, login] = /\/acme\/app\/collaborators\/(.+)\/permission$/.exec(route) ?? [];
    if (login?.endsWith("%5Bbot%5D")) return [200, { permission: "none" }];
    if (login) return people[login] ? [200, { permission: people[login] }] : refuse(404, "Not Found");
    if (/\/pulls\/\d+\/comments$/.test(route)) return given("pull_requests:read", () => forge.page(url, lineComments));
    if (/\/pulls\/\d+\/reviews$/.test(route)) return given("pull_requests:read", () => forge.page(url, []));
    if (route.includes("/rules/branches/"))
      return forge.page(
        url,
        settings.rules.map((rule) => ({ ruleset_id: 4, ...rule })),
      );
    const [, head] = /\/git\/ref\/heads%2F(.+)$/.exec(route) ?? [];
    if (head) {
      const object = { sha: forge.tipOf(decodeURIComponent(head)) };
      return given("contents:read", () => (forge.hasBranch(head) ? [200, { object }] : refuse(404, "Not Found")));
    }
    const [, from, to] = /\/compare\/(\w+)\.\.\.(\w+)$/.exec(route) ?? [];
    if (to)
      return given("contents:read", () => [
        200,
        { ahead_by: Number(forge.repo.git("rev-list", "--count", `${from}..${to}`)) },
      ]);
    const [, tip] = /\/commits\/(\w+)\/branches-where-head$/.exec(route) ?? [];
    if (tip) return given("contents:read", () => [200, branchesAt(tip).map((name) => ({ name }))]);
    const [, pull] = /^GET \/repos\/acme\/app\/pulls\/(\d+)$/.exec(route) ?? [];
    if (pull) return given("pull_requests:read", () => (pullOf(pull) ? [200, pullOf(pull)] : refuse(404, "Not Found")));
    const [, listed] = /^GET \/repos\/acme\/app\/commits\/(\w+)\/statuses$/.exec(route) ?? [];
    if (listed)
      return given("statuses:write", () =>
        forge.page(
          url,
          statuses.filter(({ sha }) => sha === listed),
        ),
      );
    switch (route.replace(" /repos/acme/app", " ").replace(/[0-9a-f]{40}$/, "SHA")) {
      case "DELETE /installation/token":
        token.revoked = true;
        return [204];
      case "GET ":
        return [200, { full_name: "acme/app", archived: false, default_branch: "main", ...settings.repository }];
      case "GET /rulesets/4":
        return [200, { name: "House rules", current_user_can_bypass: settings.bypass }];
      case "GET /contents/.github%2Fworkflows": {
        const listing = forge.repo.git("ls-tree", url.searchParams.get("ref")!, ".github/workflows/");
        const files = [...listing.matchAll(/(\w+)\t(.+)/g)].map(([, sha, path]) => ({ sha, path }));
        return given("contents:read", () => (files.length > 0 ? [200, files] : refuse(404, "Not Found")));
      }
      case "GET /issues/1":
        return given("issues:read", () => [200, { title: "It is broken" }]);
      case "GET /actions/jobs/1/logs":
        return given("actions:read", () => [302, "", { location: `https://${LOG_HOST}/job-1.txt?sig=signed` }]);
      case "GET /branches": {
        const listed = forge.repo.git("for-each-ref", "--format=%(objectname)", "refs/heads").split("\n");
        return given("contents:read", () =>
          forge.page(
            url,
            listed.map((sha) => ({ commit: { sha } })),
          ),
        );
      }
      case "GET /pulls":
        if (url.searchParams.get("sort") === "updated")
          return given("pull_requests:read", () => forge.page(url, lastChangedFirst(pulls)));
        return given("pull_requests:read", () =>
          forge.page(
            url,
            pulls.filter(({ head }) => `acme:${head.ref}` === url.searchParams.get("head")),
          ),
        );
      case "POST /pulls":
        return given("pull_requests:write", () => given("contents:read", () => createPull(body)));
      case "POST /statuses/SHA":
        if (body.description.length > 140) return refuse(422, "Validation Failed");
        return given("statuses:write", () => [201, { id: statuses.push({ ...body, sha: route.slice(-40) }) }]);
      default:
        return refuse(404, "Not Found");
    }
  }

  const forge = await startStandIn([host, new URL(api).host, LOG_HOST], {
    path: "acme/app",
    mayPull: ({ rights }) => rights.includes("contents:read"),
    mayPush: ({ rights }) => rights.includes("contents:write"),
    answer,
    beforePush({ rights }) {
      const check = rights.includes("workflows:write")
        ? ""
        : settings.timeouts-- > 0
          ? TIMING_OUT
          : COMPARING_WORKFLOWS;
      forge.repo.write({ ".git/hooks/update": `#!/bin/sh\ncase $1 in refs/heads/*) ;; *) exit ;; esac\n${check}\n` });
    },
    pageUrlOf: ({ href }) => href.replace("/repos/acme/app/", "/repositories/1/"),
  });
  const entry = { host, type: "github", app: { id: 123, key: { file: forge.keep("app.pem", privateKey) } } };
  return {
    ...forge,
    api,
    permissions,
    pulls,
    statuses,
    comments,
    lineComments,
    settings,
    labels,
    people,
    config: { forges: [entry], upstream: forge.upstream },
  };
}
