// A team's server in this process, with no port and no child. Its runs end as a test says, with no sandbox.
import { once, setMaxListeners } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { stringify } from "yaml";
import { loadOperator } from "../../src/engine/operator.js";
import { readResult } from "../../src/journal/reader.js";
import { bearerTokenOf } from "../../src/server/access/authenticator.js";
import { wholeApp } from "../../src/server/app.js";
import { createMetrics } from "../../src/server/metrics.js";
import { openServices } from "../../src/server/services.js";
import { storeRun } from "../evidence/listing/stored-runs.js";
import { makeTempFolder } from "../support/repos.js";

export const CLIENT_SECRET = "a secret of the test client";
export const ORIGIN = "http://127.0.0.1:7419";
export const [SHOP, BANK] = ["shop", "bank"].map((name) => `https://git.example.com/${name}/app.git`) as [
  string,
  string,
];
export const TASK = "version: 1\nagent: { run: 'true' }\ngate: 'true'\n";

const shop = "https://git.example.com/shop/*";
export const GROUPS = {
  viewers: { view: shop },
  runners: { run: shop },
  approvers: { approve: shop },
  "shop-admins": { administer: shop },
  "bank-admins": { administer: "https://git.example.com/bank/*" },
  admins: { administer: "**" },
};

export async function openTeam({ issuer = "https://id.example.com", serve = {}, config: more = {} }: any = {}) {
  const folder = makeTempFolder();
  const places = {
    home: join(folder.path, "home"),
    cache: join(folder.path, "cache"),
    config: join(folder.path, "config.yaml"),
  };
  mkdirSync(places.home);
  writeFileSync(join(folder.path, "oidc"), CLIENT_SECRET, { mode: 0o600 });
  // The made-up hosts lead here, where nothing answers.
  const deadEnd = createServer((socket) => socket.destroy());
  await once(deadEnd.listen(0, "127.0.0.1"), "listening");
  const address = `127.0.0.1:${(deadEnd.address() as any).port}`;
  const upstream = { connectTo: { "git.example.com:443": address, "id.example.com:443": address } };
  const clock = { nowMs: Date.now() };
  const [calls, logged] = [[] as { action: string; options: any }[], [] as string[]];
  /** A run ends once `ending` settles, having spent `usd`. */
  const runs = { usd: 0, ending: undefined as Promise<unknown> | undefined };
  const act = (action: string) => async (id: string, options: any) => {
    calls.push({ action, options });
    return readResult({ id, dir: join(places.home, "runs", id) });
  };
  const runner = {
    async run(options: any) {
      calls.push({ action: "run", options });
      const { usd, ending } = runs;
      options.onEvent({ type: "run.state" });
      await ending;
      const facts = { repository: options.repo ?? SHOP, startedBy: options.identity, spend: { tokens: 1, usd } };
      return readResult(storeRun(places.home, { id: options.id, facts }));
    },
    ...{ resume: act("resume"), approve: act("approve"), reject: act("reject") },
    refresh: async () => {},
  };
  const closing = new AbortController();
  const { signal } = closing;
  setMaxListeners(0, signal);

  async function boot(changes: object = {}) {
    const oidc = { issuer, clientId: "mayfly", clientSecret: { file: "oidc" } };
    const given = { oidc, groups: GROUPS, ...serve, ...changes };
    writeFileSync(
      places.config,
      stringify({ version: 1, repos: ["https://git.example.com/**"], serve: given, upstream, ...more }),
    );
    const { config } = await loadOperator(places);
    const inbox: any = { routes: [], recent: () => [], counters: () => ({ received: {}, turns: {}, waiting: 0 }) };
    inbox.receive = () => new Response(null, { status: 204 });
    const { services, entrance } = await openServices({
      ...{ places, runner, inbox, settings: config.serve!, outbound: config.upstream },
      ...{ stopping: signal, cancelling: signal, closing: signal },
      ...{ pageUrl: () => ORIGIN, nowMs: () => clock.nowMs, log: (line: string) => void logged.push(line) },
    });
    const metrics = createMetrics(services.control, { running: 0, waiting: 0 } as any, inbox);
    return { app: wholeApp(services, metrics, entrance), services, entrance };
  }
  let server = await boot();

  /** Anything for another origin goes to that server. */
  const send: typeof fetch = async (url, init = {}) => {
    if (new URL(`${url}`).origin !== ORIGIN) return fetch(url, init);
    const request = new Request(url, { ...init, headers: { host: new URL(ORIGIN).host, ...init.headers } });
    return server.app.fetch(request, { body: Buffer.from(`${init.body ?? ""}`) });
  };
  async function call(path: string, headers: Record<string, string> = {}, body?: string) {
    const reply = await send(ORIGIN + path, { headers, ...(body !== undefined && { method: "POST", body }) });
    const text = await reply.text();
    return {
      status: reply.status,
      text,
      json: reply.headers.get("content-type")?.includes("json") && JSON.parse(text),
    };
  }
  const withToken = (token: string) => (path: string, body?: object) =>
    call(`/api${path}`, { authorization: `Bearer ${token}` }, JSON.stringify(body));

  /** As if the provider had vouched for this account. */
  function logIn(name: string, ...groups: string[]) {
    const person = { issuer, subject: name, name: `${name}@example.com` };
    const open = (kind: "browser" | "command") => server.services.sessions.open({ kind, person, groups }, 3_600_000);
    const [browser, token] = [open("browser"), bearerTokenOf(open("command"))];
    const [base, cookie] = [`/s/${browser.session.id}`, `mayfly=${browser.secret}`];
    const csrf = server.entrance.access.tokens.sign("csrf", browser.session.id);
    const page = (path: string, form?: object) =>
      call(base + path, { cookie, accept: "text/html" }, form && `${new URLSearchParams({ csrf, ...form })}`);
    return { person, token, base, cookie, csrf, api: withToken(token), page };
  }

  return {
    ...{ places, clock, calls, logged, runs, send, call, withToken, logIn },
    get app() {
      return server.app;
    },
    idle: () => server.services.jobs.drain(),
    async restart(changes?: object) {
      server = await boot(changes);
    },
    async [Symbol.asyncDispose]() {
      closing.abort();
      deadEnd.close();
      await folder[Symbol.asyncDispose]();
    },
  };
}
export type Team = Awaited<ReturnType<typeof openTeam>>;
