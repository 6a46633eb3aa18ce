import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { ownProcessId } from "../../../src/base/process-id.js";
import { startServerChild } from "../../../src/server/child.js";
import {
  MAX_BODY_BYTES,
  MAX_CONNECTIONS,
  MAX_HEAD_BYTES,
  MAX_LOG_BACKLOG_BYTES,
  MAX_LOG_STREAMS,
  MAX_PIPELINED,
} from "../../../src/server/limits.js";
import { listen } from "../../../src/server/listen.js";
import { appendState, storeRun, storeRuns } from "../../evidence/listing/stored-runs.js";
import { makeProject } from "../../support/project.js";
import { ALERTS, addLoop, call, open, PATIENTLY, type Server, sendAlert, startServer } from "./server.js";

const PUBLIC = "https://mayfly.example.com";
const project = makeProject({ ...ALERTS, config: { ...ALERTS.config, serve: { url: PUBLIC, webhookPort: 0 } } });
let server: Server;
let session: Awaited<ReturnType<Server["logIn"]>>;
let id: string;
let stalled: Promise<string[]>;

const HEALTH = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n";
const LAST = HEALTH.replace("\r\n", "\r\nConnection: close\r\n");
const dial = (url = server.url) => connect(Number(new URL(url).port), "127.0.0.1").on("error", () => {});
/** The statuses that come back before the server closes the connection. */
async function send(bytes: string, socket = dial()): Promise<string> {
  socket.write(bytes);
  return [...(await text(socket).catch(() => "")).matchAll(/HTTP\/1.1 (\d+)/g)].map(([, status]) => status).join(" ");
}

beforeAll(async () => {
  id = storeRuns(project.home, 120)[0]!.id;
  writeFileSync(join(storeRun(project.home).dir, "journal.jsonl"), "torn");
  await addLoop(project, "tidy");
  mkdirSync(join(project.home, "loops/torn"));
  writeFileSync(join(project.home, "loops/torn/loop.json"), "{");
  server = await startServer(project);
  session = await server.logIn();
  // Begun here, as the server takes seconds to give up on them.
  stalled = Promise.all([send("GET /healthz HT"), send(HEALTH)]);
});
afterAll(async () => {
  await server?.[Symbol.asyncDispose]();
  await project[Symbol.asyncDispose]();
});

const statusOf = async (path: string, headers = {}, body?: string) =>
  (await call(server.url + path, { headers, body })).status;
const loopState = async () => (await server.api("/loops/tidy")).json.state;

describe("who gets in", () => {
  test("it listens on loopback, and one home has one server", async () => {
    expect(server.url).toMatch(/^http:\/\/127\.0\.0\.1:/);
    expect(await project.json("serve", "--port", "0")).toMatchObject({
      error: { code: "serve_failed", message: expect.stringContaining("already serves") },
    });
  });

  test("no page or API route answers without its credential", async () => {
    const wrong = { authorization: `Bearer ${server.token}x`, cookie: `${session.cookie}x` };
    const shared = ["/runs", `/runs/${id}`, `/runs/${id}/logs`, "/loops", "/loops/tidy", "/deliveries", "/stats"];
    for (const path of shared) {
      for (const prefix of ["", session.base, "/api"])
        expect([await statusOf(prefix + path), await statusOf(prefix + path, wrong)], prefix + path).toEqual([
          401, 401,
        ]);
      expect([(await session.get(path)).status, (await server.api(path)).status], path).toEqual([200, 200]);
    }
    const others = [...["stream", "diff", "report", "review"].map((end) => `/runs/${id}/${end}`), "", "/"];
    const changes = [...["approve", "reject", "stop"].map((end) => `/runs/${id}/${end}`), "/loops/tidy/pause"];
    for (const prefix of [session.base, "/api"]) {
      for (const path of others) expect(await statusOf(prefix + path), path).toBe(401);
      for (const path of changes) expect(await statusOf(prefix + path, {}, `csrf=${session.csrf}`), path).toBe(401);
    }
  });

  test("a cookie opens its own session's path and nothing else", async () => {
    const { cookie, setCookie, base } = session;
    expect(setCookie).toMatch(/; Path=\/s\/[0-9a-f]{24}; HttpOnly; SameSite=Strict$/);
    expect(setCookie).not.toContain(server.token);
    for (const path of ["/api/runs", "/metrics", "/runs", (await server.logIn()).base])
      expect(await statusOf(path, { cookie }), path).toBe(401);
    expect(await statusOf(base, { cookie })).toBe(200);
  });

  test("the printed link logs in without holding the token, and a log-in leads only to this site", async () => {
    const { pathname, search } = new URL(server.loginUrl);
    expect(server.loginUrl).not.toContain(server.token);
    const through = await call(server.url + pathname + search, { headers: { host: new URL(PUBLIC).host } });
    expect(through.headers["set-cookie"]![0]).toContain("; Secure");
    for (const query of ["ticket=", `ticket=${server.token}`, `${search.slice(1)}x`])
      expect(await statusOf(`/login?${query}`)).toBe(401);
    expect(await statusOf("/login", {}, "token=")).toBe(401);
    const landing = async (next: string) =>
      /url=\/s\/[\w-]+(.*?)"/.exec(
        (await call(`${server.url}/login`, { body: `token=${server.token}&next=${next}` })).body,
      )![1];
    expect([await landing("/loops"), await landing("/../..//evil.test"), await landing("@evil.test")]).toEqual([
      "/loops",
      "/",
      "/",
    ]);
  });

  test("the metrics token reads metrics and nothing else", async () => {
    const authorization = `Bearer ${readFileSync(join(project.home, "serve/metrics-token"), "utf8").trim()}`;
    expect([await statusOf("/metrics"), await statusOf("/api/runs", { authorization })]).toEqual([401, 401]);
    await statusOf("/hooks/made-up-route", {}, "{}");
    const { body } = await call(`${server.url}/metrics`, { headers: { authorization } });
    for (const line of [
      'runs{state="unreadable"} 1',
      'loops{state="broken"} 1',
      'deliveries_total{outcome="unknown_route"} 1',
    ])
      expect(body).toContain(`\nmayfly_${line}\n`);
    expect(body).not.toMatch(new RegExp(`made-up|${id}|${session.base}`));
  });

  test("a name that is not the server's is refused, even with the token", async () => {
    const as = (host: string, path = "/api/loops") => statusOf(path, { ...server.bearer, host });
    for (const host of ["evil.test", "localhost.evil.test", "127.0.0.1.evil.test:80", "mayfly.example.com.evil.test"])
      expect([await as(host), await as(host, "/login")], host).toEqual([421, 421]);
    for (const host of ["localhost:9000", "LOCALHOST", "[::1]:7419", "mayfly.example.com"])
      expect(await as(host), host).toBe(200);
  });

  test("the webhook port has signed webhooks and the health route, and nothing of the page", async () => {
    const { origin } = new URL(server.webhookUrls[0]!);
    expect(origin).not.toBe(server.url);
    const headers = { ...server.bearer, cookie: session.cookie };
    for (const path of ["/", "/login", "/api/runs", "/metrics", session.base])
      expect((await call(origin + path, { headers })).status, path).toBe(404);
    for (const url of [origin, server.url]) {
      expect((await call(`${url}/healthz`)).json).toEqual({ status: "ok" });
      expect((await sendAlert(url, {}, { key: "wrong", headers })).json.result).toBe("forged");
      expect((await sendAlert(url, {}, { headers: { host: "hooks.example.com" } })).json.result).toBe("ignored");
    }
  });
});

describe("changes", () => {
  test("a change needs its session's CSRF token and the page's own origin", async () => {
    const foreign = [
      { origin: "https://evil.test" },
      { origin: "null" },
      { origin: "http://127.0.0.1:1" },
      { "sec-fetch-site": "same-site" },
      { origin: server.url, "sec-fetch-site": "cross-site" },
    ];
    for (const headers of foreign) {
      expect((await session.post("/loops/tidy/pause", {}, headers)).status).toBe(403);
      expect(await statusOf("/api/loops/tidy/pause", { ...server.bearer, ...headers }, "{}")).toBe(403);
      expect(await statusOf("/login", headers, `token=${server.token}`)).toBe(403);
    }
    for (const csrf of ["", (await server.logIn()).csrf])
      expect((await session.post("/loops/tidy/pause", { csrf })).status).toBe(403);
    expect((await session.get(`/loops/tidy/pause?csrf=${session.csrf}`)).status).toBe(404);
    expect(await loopState()).toBe("ready");

    await session.post("/loops/tidy/pause", {}, { origin: server.url, "sec-fetch-site": "same-origin" });
    expect(await loopState()).toBe("paused");
    await session.post("/loops/tidy/unpause", {}, { origin: PUBLIC });
    expect(await loopState()).toBe("ready");
  });

  test("a body over the cap is refused, whether or not it says its length", async () => {
    for (const framing of [{}, { "transfer-encoding": "chunked" }]) {
      const post = (bytes: number) =>
        statusOf("/api/loops/tidy/unpause", { ...server.bearer, ...framing }, "{}".padEnd(bytes));
      expect([await post(MAX_BODY_BYTES + 1), await post(MAX_BODY_BYTES)]).toEqual([413, 200]);
      expect(await statusOf("/login", framing, `token=${server.token}`)).toBe(200);
    }
  });

  test("bad input is refused with its cause", async () => {
    for (const method of ["TRACE", "PUT"]) expect((await call(server.url, { method })).status).toBe(405);
    const decision = { commit: "a".repeat(40), by: "Ada" };
    const cases = [
      ["/runs?state=nope", undefined, 400, "state"],
      ["/runs?limit=5000", undefined, 400, "limit"],
      ["/stats?since=soon", undefined, 400, "since"],
      ["/runs/..%2F..%2Fserve", undefined, 404, "No run"],
      ["/loops/..%2Fserve", undefined, 404, "No loop"],
      [`/runs/${id}/approve`, { by: "Ada" }, 400, "commit"],
      [`/runs/${id}/approve`, { ...decision, by: "Ada\nroot" }, 400, "by"],
      [`/runs/${id}/approve`, decision, 409, "completed"],
      [`/runs/${id}/stop`, {}, 409, "already"],
    ] as const;
    for (const [path, body, status, cause] of cases)
      expect(await server.api(path, body), path).toMatchObject({
        status,
        json: { error: { message: expect.stringContaining(cause) } },
      });
  });
});

describe("what is shown", () => {
  test("every reply forbids framing, caching, inline script and outside assets", async () => {
    for (const { headers } of [
      await session.get("/"),
      await session.get("/nope"),
      await call(server.url),
      await server.api("/loops"),
    ]) {
      expect(headers).toMatchObject({
        "x-frame-options": "DENY",
        "x-content-type-options": "nosniff",
        "cache-control": "no-store",
      });
      expect(headers["content-security-policy"]).toMatch(
        /^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
      );
      expect(headers["access-control-allow-origin"]).toBeUndefined();
    }
  });

  test("runs are paged and filtered, and a broken run or loop hides no other", async () => {
    const list = async (query: string) => (await server.api(`/runs?${query}`)).json;
    const pages = await Promise.all([0, 50, 100].map((offset) => list(`offset=${offset}`)));
    expect(new Set(pages.flatMap(({ runs }) => runs.map((run) => run.id))).size).toBe(120);
    expect(await list("q=TRIAGE&state=")).toMatchObject({ total: 17 });
    expect((await list("state=policy_violation&limit=2")).runs).toMatchObject([{ violations: 1 }, { violations: 1 }]);
    expect((await session.get("/runs?offset=50")).body).toMatch(
      /href="[^"]+\/runs">← Newer.*51–100 of 120.*offset=100">Older/,
    );
    expect((await session.get("/")).body).toMatch(/1 run cannot be listed.*tidy.*broken.*torn/);
  });

  const follow = (run: { id: string }) => open(`${server.url}/api/runs/${run.id}/logs`, { headers: server.bearer });

  test("a log streams as it grows, without terminal escapes, and from near its end", async () => {
    const run = storeRun(project.home, { reason: null, controller: ownProcessId() });
    mkdirSync(join(run.dir, "logs"));
    const append = (text: string) => writeFileSync(join(run.dir, "logs/agent.log"), text, { flag: "a" });
    append(
      `early${"\n".repeat(MAX_LOG_BACKLOG_BYTES)}\x1b[1;31mred\x1b[0m \x1b]0;a title\x07\x1b]8;;x\x1b\\link\u202e\0\r\n`,
    );
    let events = "";
    (await follow(run)).setEncoding("utf8").on("data", (more) => (events += more));
    await vi.waitFor(() => expect(events).toContain("\\nred link\\n"), PATIENTLY);
    append("\n\nevent: end\nlate");
    appendState(run, "verified");
    await vi.waitFor(() => expect(events).toMatch(/late"}\n.*\nevent: end\ndata: .*"verified"}\n\n$/s), PATIENTLY);
    expect(events.match(/^event: end|early|B skipped/gm)).toEqual(["B skipped", "event: end"]);
  });

  test("open streams are capped, and a closed one gives its place back", async () => {
    const run = storeRun(project.home, { reason: null, controller: ownProcessId() });
    const streams = await Promise.all(Array.from({ length: MAX_LOG_STREAMS + 1 }, () => follow(run)));
    expect(streams.map(({ statusCode }) => statusCode).sort()).toEqual([...Array(MAX_LOG_STREAMS).fill(200), 429]);
    for (const stream of streams) stream.destroy();
    await vi.waitFor(async () => expect((await follow(run)).destroy().statusCode).toBe(200), PATIENTLY);
  });
});

describe("connections", () => {
  test("a request that is not HTTP, or whose head is too large, is refused", async () => {
    const get = (path: string) => send(LAST.replace("/healthz", path));
    expect(await send("nonsense\r\n\r\n")).toBe("400");
    expect(await get(`/healthz?${"x".repeat(MAX_HEAD_BYTES)}`)).toBe("431");
    // Each of these takes three characters once the path is normalised.
    expect(await get(`/healthz?${"<".repeat(MAX_HEAD_BYTES / 2)}`)).toBe("431");
    expect(await get(`/healthz?${"x".repeat(MAX_HEAD_BYTES / 2)}`)).toBe("200");
  });

  test("pipelined requests are answered in order, up to a cap", async () => {
    expect(await send(HEALTH + HEALTH.replace("healthz", "api/runs") + LAST)).toBe("200 401 200");
    expect(await send(HEALTH.repeat(MAX_PIPELINED) + LAST)).toMatch(/^(200 ){16}200$/);
    expect(await send(HEALTH.repeat(5000) + LAST)).toBe("");
  });

  test("a flood on the webhook port is capped, and leaves the page alone", async () => {
    const hooks = server.webhookUrls[0]!;
    const held: ReturnType<typeof dial>[] = [];
    while (held.length < MAX_CONNECTIONS) {
      held.push(dial(hooks));
      await new Promise((connected) => held.at(-1)!.once("connect", connected));
    }
    expect([await send(LAST, dial(hooks)), await send(LAST)]).toEqual(["", "200"]);
    for (const socket of held) socket.resetAndDestroy();
    await vi.waitFor(async () => expect(await send(LAST, dial(hooks))).toBe("200"), PATIENTLY);
  });

  test("a streamed reply waits for its reader, ends when that leaves, and is cut if it fails", async () => {
    const piece = Buffer.alloc(2 ** 20, "x");
    let [pulls, cancels] = [0, 0];
    const fetch = ({ url }: Request) => {
      const { pathname } = new URL(url);
      const pull = (body: ReadableStreamDefaultController) => {
        if (pathname === "/empty" || pulls === 40) body.close();
        else if (pathname === "/failing" && pulls > 2) body.error(new Error("It broke."));
        else {
          pulls++;
          body.enqueue(piece);
        }
      };
      const body = new ReadableStream({ pull, cancel: () => void cancels++ });
      return new Response(body, { headers: { "transfer-encoding": "chunked" } });
    };
    await using child = await startServerChild({ isJailed: true, log() {} });
    await using port = await listen(child, { fetch }, "127.0.0.1", 0);
    const slow = await open(port.url);
    for (let count = 0; count < 100; count++) expect((await call(`${port.url}/empty`)).status).toBe(200);
    expect(pulls).toBeLessThan(20);
    expect((await text(slow)).length).toBe(40 * piece.length);
    pulls = 0;
    await expect(call(`${port.url}/failing`)).rejects.toThrow("aborted");
    (await open(port.url)).destroy();
    await vi.waitFor(() => expect(cancels).toBe(1), PATIENTLY);
  });

  test("one that stalls or idles is closed, and nothing that a client sent has ended the child", async () => {
    expect(await stalled).toEqual(["408", "200"]);
    server.child.kill("SIGTERM");
    expect(await server.ended).toMatchObject({ exitCode: 0, stderr: expect.not.stringContaining("server process") });
  });
});
