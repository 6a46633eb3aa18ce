// Every route, for every role. A route that is added without a row fails the first test.
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Ajv2020 } from "ajv/dist/2020.js";
import { afterAll, beforeAll, expect, test } from "vitest";
import { packagePath } from "../../src/base/places.js";
import { liftFreeze } from "../../src/ops/freeze.js";
import { storeRun } from "../evidence/listing/stored-runs.js";
import { openTeam, SHOP, TASK, type Team } from "./team-app.js";

const COMMIT = "c".repeat(40);
const RUN = "000000000shop01";
const LOOP = "nightly";
const HOST = "pay.example.com";

/** What each may do with the shop's repository. `nobody` has not logged in, and `outsider` administers another. */
const ROLES = {
  nobody: [],
  outsider: ["anyone", "run somewhere"],
  viewer: ["anyone", "view"],
  runner: ["anyone", "view", "run", "run somewhere", "run or approve"],
  approver: ["anyone", "view", "approve", "run or approve"],
  administrator: ["anyone", "view", "run", "run somewhere", "approve", "run or approve", "administer"],
  root: ["anyone", "view", "run", "run somewhere", "approve", "run or approve", "administer", "administer everything"],
  "viewing service": ["anyone", "view"],
  "running service": ["anyone", "view", "run", "run somewhere", "run or approve"],
} as const;
type Who = keyof typeof ROLES;
type Need = "open" | (typeof ROLES.root)[number];
const GROUP_OF = {
  outsider: "bank-admins",
  viewer: "viewers",
  runner: "runners",
  approver: "approvers",
  administrator: "shop-admins",
  root: "admins",
};

interface Row {
  readonly query?: string;
  readonly body?: object;
  /** Is in the reply of exactly those who may view the shop. */
  readonly shows?: string;
  /** For one who may, where the stored run has too little to give more. Default: any success. */
  readonly status?: number;
}

const listing = { shows: RUN };
const search = { query: `?host=${HOST}`, shows: RUN };
const task = { body: { repo: SHOP, task: TASK } };
const decision = { body: { commit: COMMIT } };
const lacking = { status: 409 };

const TABLE: Record<string, [Need, Row?]> = {
  "GET /healthz": ["open"],
  "POST /hooks/:route{.+}": ["open"],
  "GET /assets/style.css": ["open"],
  "GET /assets/page.js": ["open"],
  "GET /openapi.json": ["open"],
  "GET /login": ["open"],
  "GET /login/start": ["open", { query: "?port=1", status: 400 }],
  "GET /login/callback": ["open", { status: 401 }],
  "POST /login/token": ["open", { status: 400 }],
  "GET /": ["open", { status: 401 }],
  "GET /start": ["open", { status: 401 }],
  "GET /runs/*": ["open", { status: 401 }],
  "GET /loops/*": ["open", { status: 401 }],
  "GET /deliveries": ["open", { status: 401 }],
  "GET /stats": ["open", { status: 401 }],
  "GET /metrics": ["administer everything"],

  "GET /api/runs": ["anyone", search],
  "GET /api/stats": ["anyone", { shows: "shop-task" }],
  "GET /api/journals": ["anyone", search],
  "GET /api/runs/:id": ["view"],
  "GET /api/runs/:id/progress": ["view"],
  "GET /api/runs/:id/logs": ["view"],
  "GET /api/runs/:id/diff": ["view", lacking],
  "GET /api/runs/:id/commits": ["view"],
  "GET /api/runs/:id/report": ["view", lacking],
  "GET /api/runs/:id/page": ["view"],
  "GET /api/runs/:id/policy": ["view", { status: 500 }],
  "GET /api/runs/:id/review": ["view"],
  "GET /api/runs/:id/evidence": ["view"],
  "GET /api/runs/:id/evidence/file": ["view", { query: "?name=journal.jsonl" }],
  "GET /api/keys": ["anyone"],
  "POST /api/check": ["run", { body: { repo: SHOP, task: "version: 1" }, status: 409 }],
  "POST /api/why": ["run", { body: { ...task.body, target: `https://${HOST}`, phase: "base-gate" } }],
  "POST /api/search": ["run", { body: { repo: SHOP, task: "version: 1", query: "sessions" }, status: 409 }],
  "POST /api/runs/:id/strike": ["administer"],
  "POST /api/runs/:id/strike/lift": ["administer"],
  "POST /api/runs": ["run", task],
  "POST /api/runs/:id/again": ["run", lacking],
  "POST /api/runs/:id/continue": ["run", { body: { prompt: "More" } }],
  "POST /api/runs/:id/resume": ["run"],
  "POST /api/runs/:id/stop": ["run", lacking],
  "POST /api/runs/:id/approve": ["approve", decision],
  "POST /api/runs/:id/reject": ["approve", decision],
  "GET /api/runs/:id/questions": ["view"],
  "POST /api/runs/:id/allow": ["run or approve", { body: { host: HOST }, ...lacking }],
  "POST /api/runs/:id/answer": ["approve", { body: { request: "1", allow: true }, ...lacking }],
  "GET /api/loops": ["anyone", { shows: LOOP }],
  "GET /api/loops/:id": ["view"],
  "POST /api/loops/:id/pause": ["run"],
  "POST /api/loops/:id/unpause": ["administer"],
  "GET /api/deliveries": ["administer everything"],
  "GET /api/me": ["anyone"],
  "POST /api/logout": ["anyone"],
  "GET /api/sessions": ["anyone"],
  "POST /api/sessions/end": ["administer everything", { body: { session: "eve@example.com" } }],
  "POST /api/tokens": ["administer", { body: { name: "ci", role: "view", repos: [SHOP] } }],
  "POST /api/freeze": ["administer everything"],
  "POST /api/freeze/lift": ["administer everything"],

  "GET /s/:session": ["anyone", listing],
  "POST /s/:session/logout": ["anyone"],
  "GET /s/:session/runs": ["anyone", search],
  "GET /s/:session/runs/:id": ["view"],
  "GET /s/:session/runs/:id/report": ["view"],
  "GET /s/:session/runs/:id/logs": ["view"],
  "GET /s/:session/runs/:id/stream": ["view"],
  "GET /s/:session/runs/:id/diff": ["view", lacking],
  "POST /s/:session/runs/:id/stop": ["run", lacking],
  "POST /s/:session/runs/:id/approve": ["approve", decision],
  "POST /s/:session/runs/:id/reject": ["approve", decision],
  "GET /s/:session/runs/:id/all/:list": ["view"],
  "GET /s/:session/start": ["run somewhere"],
  "POST /s/:session/start": ["run", task],
  "POST /s/:session/runs/:id/again": ["run", lacking],
  "POST /s/:session/runs/:id/continue": ["run", { body: { next: "More" } }],
  "POST /s/:session/runs/:id/resume": ["run"],
  "POST /s/:session/runs/:id/allow": ["run or approve", { body: { host: HOST }, ...lacking }],
  "POST /s/:session/runs/:id/answer": ["approve", { body: { request: "1", allow: "yes" }, ...lacking }],
  "GET /s/:session/loops": ["anyone", { shows: LOOP }],
  "GET /s/:session/loops/:name": ["view"],
  "POST /s/:session/loops/:name/pause": ["run"],
  "POST /s/:session/loops/:name/unpause": ["administer"],
  "GET /s/:session/deliveries": ["administer everything"],
  "GET /s/:session/stats": ["anyone", { shows: "shop-task" }],
};

let team: Team;
let description: any;
beforeAll(async () => {
  team = await openTeam();
  const startedBy = { issuer: "https://id.example.com", subject: "eve", name: "eve@example.com" };
  const approval = { commit: COMMIT, branch: "mayfly/x", expiresAt: "2127-01-01T00:00:00.000Z", paths: [] };
  storeRun(team.places.home, {
    ...{ id: RUN, task: TASK, reason: "approval_required" },
    facts: { name: "shop-task", repository: SHOP, startedBy, approval },
    events: [
      { type: "net.http", source: "gateway", phase: "agent", host: HOST, method: "GET", path: "/", verdict: "allow" },
    ],
  });
  const pin = join(team.places.home, "loops", LOOP, "loop.json");
  cpSync(packagePath("test/samples/v1/loop"), dirname(pin), { recursive: true });
  writeFileSync(pin, JSON.stringify({ ...JSON.parse(readFileSync(pin, "utf8")), repository: SHOP, config: null }));
  description = (await team.call("/openapi.json")).json;
});
afterAll(() => team[Symbol.asyncDispose]());

async function credentialsOf(who: Who) {
  if (who === "nobody") return { base: "/s/0123456789abcdef01234567", token: "", cookie: "", csrf: "" };
  if (who !== "viewing service" && who !== "running service") return team.logIn(who, GROUP_OF[who]);
  const body = { name: "ci", role: who === "viewing service" ? "view" : "run", repos: [SHOP] };
  const { token, session } = (await team.logIn("maker", "admins").api("/tokens", body)).json;
  return { token, base: `/s/${session.id}`, cookie: `mayfly=${token.slice(32)}`, csrf: "" };
}

const loggedIn = new Map<Who, Awaited<ReturnType<typeof credentialsOf>>>();

async function ask(route: string, who: Who, { query = "", body = {} }: Row, run = RUN, loop = LOOP) {
  const [method, pattern] = route.split(" ") as [string, string];
  if (!loggedIn.has(who)) loggedIn.set(who, await credentialsOf(who));
  const { base, token, cookie, csrf } = loggedIn.get(who)!;
  if (route.endsWith("/logout")) loggedIn.delete(who);
  const path = pattern
    .replace("/s/:session", base)
    .replace(":list", "hosts")
    .replace(/:\w+(\{.*\})?|\*/, pattern.includes("/loops/") ? loop : run);
  const isPage = pattern.startsWith("/s/");
  const sent = isPage ? `${new URLSearchParams({ csrf, ...body })}` : JSON.stringify(body);
  const reply = await team.call(
    path + query,
    isPage ? { cookie } : { authorization: `Bearer ${token}` },
    method === "POST" ? sent : undefined,
  );
  await team.idle();
  liftFreeze(team.places.home);
  return reply;
}

test("the table has a row for every route, and the API's description has each of its own", () => {
  const routes = new Set(
    team.app.routes.filter(({ method }) => method !== "ALL").map(({ method, path }) => `${method} ${path}`),
  );
  expect([...routes].sort()).toEqual(Object.keys(TABLE).sort());
  const described = Object.entries(description.paths).flatMap(([path, methods]) =>
    Object.keys(methods as object).map((method) => `${method.toUpperCase()} /api${path.replace("{id}", ":id")}`),
  );
  expect(described.sort()).toEqual([...routes].filter((route) => route.includes(" /api/")).sort());
});

function expectAsDescribed(route: string, { status, json }: Awaited<ReturnType<typeof ask>>) {
  const [, method, path] = /^(\w+) \/api(.*)$/.exec(route) ?? [];
  if (!path || !json || status >= 400) return;
  const { schema } =
    description.paths[path.replace(":id", "{id}")][method!.toLowerCase()].responses[status].content["application/json"];
  expect(ajv.validate(schema, json) || ajv.errorsText()).toBe(true);
}
const ajv = new Ajv2020({ validateFormats: false });

test.for(Object.entries(TABLE))("%s", async ([route, [need, row = {}]]) => {
  for (const who of Object.keys(ROLES) as Who[]) {
    if (route.endsWith("/sessions/end")) team.logIn("eve", "viewers");
    const has: readonly string[] = route.includes("/s/") && who.endsWith("service") ? [] : ROLES[who];
    const callsBefore = team.calls.length;
    const reply = await ask(route, who, row);
    const about = `${who} got ${reply.status}: ${reply.text.slice(0, 300)}`;
    if (row.shows) expect(reply.text.includes(row.shows), about).toBe(has.includes("view"));

    if (need === "open" || has.includes(need)) {
      expect(row.status ? reply.status === row.status : reply.status < 400, about).toBe(true);
      expectAsDescribed(route, reply);
      continue;
    }
    expect(team.calls.length, about).toBe(callsBefore);
    const isHidden = (/:(id|name)/.test(route) && !has.includes("view")) || route.endsWith("/sessions/end");
    expect(reply.status, about).toBe(has.length === 0 || route === "GET /metrics" ? 401 : isHidden ? 404 : 403);
    if (isHidden && who === "outsider") {
      const ofNone = await ask(route, who, row, "000000000none01", "none");
      expect(reply.text.replaceAll(RUN, "000000000none01")).toBe(ofNone.text);
    }
  }
});

test("neither a start of an id, `last`, a count nor a file's name leads beyond a role", async () => {
  const [outsider, viewer] = [team.logIn("out", "bank-admins"), team.logIn("in", "viewers")];
  expect((await viewer.api("/runs/000000000s")).json.id).toBe(RUN);
  for (const start of ["000000000s", "0", "last"]) expect((await outsider.api(`/runs/${start}`)).status).toBe(404);
  const { total, counts } = (await outsider.api("/runs")).json;
  expect([total, new Set(Object.values(counts))]).toEqual([0, new Set([0])]);
  for (const name of ["../../serve/token", "/etc/passwd", "repo.git/config"])
    expect((await viewer.api(`/runs/${RUN}/evidence/file?name=${encodeURIComponent(name)}`)).status).toBe(404);
});

test("whoever started a run may withdraw it, and a name that they send is not believed", async () => {
  const eve = team.logIn("eve", "runners");
  expect((await eve.api(`/runs/${RUN}/reject`, { commit: COMMIT, by: "Someone Else" })).status).toBe(200);
  expect(team.calls.at(-1)!.options).toMatchObject({ identity: eve.person, by: "eve@example.com" });
});

test("only a route that takes a task or a prompt takes a large body, and each of those has its own limit", async () => {
  const ada = team.logIn("ada", "runners");
  const most = `${"é".repeat(256 * 1024 - 1)}\n\n`;
  const body = { repo: SHOP, task: `${TASK}#`.padEnd(512 * 1024, "#"), prompt: most };
  expect((await ada.api("/runs", body)).status).toBe(202);
  expect(team.calls.at(-1)!.options.prompt).toBe(most);
  await team.idle();
  expect((await ada.page(`/runs/${RUN}/continue`, { next: most })).status).toBe(303);
  await team.idle();
  for (const key of ["task", "prompt"] as const)
    expect((await ada.api("/runs", { ...body, [key]: `${body[key]}.` })).json.error.message).toBe(
      `${key}: is over the limit of 512 KiB.`,
    );
  expect((await ada.api("/runs", { ...body, prompt: most.repeat(8) })).status).toBe(413);
  expect((await ada.api(`/runs/${RUN}/resume`, { budget: { usd: most } })).status).toBe(413);
});
