import { createHash, type KeyObject, sign } from "node:crypto";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { LOGIN_LIFETIME_MS, TEAM_SESSION_LIFETIME_MS } from "../../src/server/limits.js";
import { newKey, signIn, startProvider, type TestProvider } from "./provider.js";
import { GROUPS, ORIGIN, openTeam, SHOP, TASK, type Team } from "./team-app.js";

let provider: TestProvider;
let team: Team;
beforeAll(async () => {
  provider = await startProvider({ ada: ["runners", "chess"], unverified: ["viewers"], stranger: ["chess"] });
  provider.admit(`${ORIGIN}/login/callback`);
  team = await openTeam({ issuer: provider.issuer });
});
afterEach(() => {
  provider.faults.changeIdToken = undefined;
  team.clock.nowMs = Date.now();
});
afterAll(() => Promise.all([provider[Symbol.asyncDispose](), team[Symbol.asyncDispose]()]));

const enter = (account: string, query = "", change?: (url: URL) => URL) =>
  signIn(`${ORIGIN}/login/start${query}`, account, team.send, change);
const challenge = createHash("sha256").update("verifier").digest("base64url");
const codeFor = async (account: string) =>
  /name="code" readonly value="([^"]+)"/.exec((await enter(account, `?challenge=${challenge}`)).page)![1]!;
const redeem = (code: string, verifier = "verifier") =>
  team.call("/login/token", {}, JSON.stringify({ code, verifier }));
const commandOf = async (account: string) => team.withToken((await redeem(await codeFor(account))).json.token);

describe("logging in with a real provider", () => {
  test("a browser lands where it was going, and logging out ends its session", async () => {
    const { page, session } = await enter("ada", `?next=${encodeURIComponent("/runs?q=a.txt")}`);
    const [, base, rest] = /url=(\/s\/\w+)([^"]*)/.exec(page)!;
    expect(rest).toBe("/runs?q=a.txt");
    const headers = { cookie: `mayfly=${session}` };
    const { status, text } = await team.call(`${base}/runs`, headers);
    expect(status).toBe(200);
    await team.call(`${base}/logout`, headers, `csrf=${/name="csrf"\s+value="([^"]+)"/.exec(text)![1]}`);
    expect((await team.call(`${base}/runs`, headers)).status).toBe(401);
  });

  test.for(["//elsewhere.example", "/../../api", "/%2e%2e/x", "https://elsewhere.example"])(
    "it does not lead to %s",
    async (next) => {
      const { page } = await enter("ada", `?next=${encodeURIComponent(next)}`);
      expect(new URL(/url=([^"]*)/.exec(page)![1]!, ORIGIN).href).toMatch(new RegExp(`^${ORIGIN}/s/\\w{24}/`));
    },
  );

  test("the command's code works once, and only with its verifier", async () => {
    expect((await redeem(await codeFor("ada"), "another")).status).toBe(401);
    const code = await codeFor("ada");
    const api = team.withToken((await redeem(code)).json.token);
    expect((await redeem(code)).status).toBe(401);
    expect((await api("/me")).json).toMatchObject({
      identity: { issuer: provider.issuer, subject: "ada", name: "ada@example.com" },
      roles: { run: [GROUPS.runners.run], approve: [] },
    });
    team.clock.nowMs += TEAM_SESSION_LIFETIME_MS;
    expect((await api("/me")).status).toBe(401);
  });

  test("an address that is not verified is no name, and an account with no role gets no session", async () => {
    expect((await (await commandOf("unverified"))("/me")).json.identity.name).toBe("unverified");
    expect(await enter("stranger")).toMatchObject({ status: 403, session: undefined });
  });

  const resigned = (claims: object, key?: KeyObject) => (token: string) => {
    const [head, body] = token.split(".");
    const changed = { ...JSON.parse(Buffer.from(body!, "base64url").toString()), ...claims };
    const text = `${head}.${Buffer.from(JSON.stringify(changed)).toString("base64url")}`;
    const signature = sign("sha256", Buffer.from(text), { key: key ?? provider.key, dsaEncoding: "ieee-p1363" });
    return `${text}.${signature.toString("base64url")}`;
  };
  test.for([
    ["signed again, but unchanged", resigned({}), 200],
    ["expired", resigned({ exp: 1e9 }), 401],
    ["for another audience", resigned({ aud: "payroll" }), 401],
    ["from another issuer", resigned({ iss: "https://other.example.com" }), 401],
    ["from another log-in", resigned({ nonce: "another" }), 401],
    ["forged", resigned({ groups: ["admins"] }, newKey()), 401],
    [
      "unsigned",
      (token: string) => `${Buffer.from('{"alg":"none"}').toString("base64url")}.${token.split(".")[1]}.`,
      401,
    ],
  ] as const)("an ID token that is %s", async ([, change, status]) => {
    provider.faults.changeIdToken = change;
    const entered = await enter("ada");
    expect([entered.status, entered.session !== undefined]).toEqual([status, status === 200]);
  });

  test("an answer counts once, in time, and only in the browser that asked", async () => {
    const { url, cookie, status } = await enter("ada");
    const again = (headers: Record<string, string>) => team.call(url.pathname + url.search, headers);
    expect([status, (await again({ cookie })).status, (await again({})).status]).toEqual([200, 401, 401]);
    const onReturn = (change: (url: URL) => void) => (url: URL) => {
      if (url.origin === ORIGIN) change(url);
      return url;
    };
    expect(
      (
        await enter(
          "ada",
          "",
          onReturn((url) => url.searchParams.set("state", "another")),
        )
      ).status,
    ).toBe(401);
    expect(
      (
        await enter(
          "ada",
          "",
          onReturn(() => (team.clock.nowMs += LOGIN_LIFETIME_MS)),
        )
      ).status,
    ).toBe(401);
  });

  test("a provider that is down lets nobody new in, and stops no session, run or restart", async () => {
    const api = await commandOf("ada");
    const stopOnReturn = (url: URL) => {
      if (url.origin === ORIGIN) void provider.stop();
      return url;
    };
    expect(await enter("ada", "", stopOnReturn)).toMatchObject({ status: 503, session: undefined });
    await team.restart();
    expect(await enter("ada")).toMatchObject({ status: 503, session: undefined });
    expect((await api("/runs", { repo: SHOP, task: TASK })).status).toBe(202);
    await provider.restart();
    expect((await enter("ada")).status).toBe(200);
  });
});

describe("sessions and service tokens", () => {
  const serviceOf = async (maker: ReturnType<Team["logIn"]>, body = {}) =>
    maker.api("/tokens", { name: "ci", role: "run", repos: [SHOP], expires: "1h", ...body });

  test("a token that is forged, of another server or of another kind gets nothing, nor does the server's own", async () => {
    await using other = await openTeam({ issuer: provider.issuer });
    const ada = team.logIn("ada", "admins");
    const own = readFileSync(join(team.places.home, "serve/token"), "utf8").trim();
    const ofBrowser = `mayfly_${ada.base.slice(3)}_${ada.cookie.slice(7)}`;
    for (const token of [`${ada.token}x`, other.logIn("ada", "admins").token, ofBrowser, own, "mayfly__"])
      expect((await team.withToken(token)("/runs")).status).toBe(401);
    expect((await team.call("/login", {}, `token=${own}`)).status).toBe(404);
    expect((await ada.api("/runs")).status).toBe(200);
    expect(readFileSync(join(team.places.home, "serve/sessions.json"), "utf8")).not.toContain(ada.token.slice(32));
  });

  test("a person ends their own, and one who administers everything ends anyone's", async () => {
    const [bea, cy, root] = [
      team.logIn("bea", "shop-admins"),
      team.logIn("cy", "shop-admins"),
      team.logIn("root", "admins"),
    ];
    const service = team.withToken((await serviceOf(bea)).json.token);
    expect((await cy.api("/sessions")).text).not.toContain("bea");
    for (const api of [cy.api, service])
      expect((await api("/sessions/end", { session: bea.base.slice(3) })).status).toBe(404);
    expect((await root.api("/sessions/end", { session: "bea@example.com" })).json).toHaveLength(3);
    await team.restart();
    const statuses = await Promise.all([bea.api("/me"), bea.page("/"), service("/me"), cy.api("/me")]);
    expect(statuses.map(({ status }) => status)).toEqual([401, 401, 401, 200]);
  });

  test("a service token is scoped, expires, cannot approve, and counts as its maker", async () => {
    const bea = team.logIn("bea", "shop-admins");
    for (const repos of [["**"], ["https://git.example.com/shop/**"], ["https://git.example.com/bank/app"]])
      expect((await serviceOf(bea, { repos })).status).toBe(403);
    for (const body of [{ role: "approve" }, { expires: "400d" }])
      expect((await serviceOf(bea, body)).status).toBe(400);
    const service = team.withToken((await serviceOf(bea)).json.token);
    expect((await service("/runs", { repo: "https://git.example.com/shop/web.git", task: TASK })).status).toBe(403);
    expect((await service("/runs", { repo: SHOP, task: TASK })).status).toBe(202);
    expect(team.calls.at(-1)!.options.identity).toMatchObject({ name: "service:ci", owner: { subject: "bea" } });
    team.clock.nowMs += 3_600_000;
    expect((await service("/me")).status).toBe(401);
  });

  test("roles follow the config, and another provider or a new token ends every session", async () => {
    await using own = await openTeam();
    const bea = own.logIn("bea", "shop-admins");
    const service = own.withToken((await serviceOf(bea)).json.token);
    await own.restart({ groups: { "shop-admins": { view: SHOP } } });
    expect([(await bea.api("/me")).json.roles.run, (await service("/me")).json.roles.view]).toEqual([[], []]);
    await own.restart({ oidc: undefined, groups: undefined });
    expect((await bea.api("/me")).status).toBe(401);
    await own.restart();
    expect((await bea.api("/me")).status).toBe(200);
    rmSync(join(own.places.home, "serve/token"));
    await own.restart();
    expect((await bea.api("/me")).status).toBe(401);
  });
});
