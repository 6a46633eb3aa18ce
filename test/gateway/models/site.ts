import { once } from "node:events";
import { connect as connectHttp2 } from "node:http2";
import { type AddressInfo, connect, createServer } from "node:net";
import { text as readText } from "node:stream/consumers";
import { connect as connectTls } from "node:tls";
import { meterRun } from "../../../src/engine/spend.js";
import { createAuthority } from "../../../src/exposed/gateway/authority.js";
import { openGateway } from "../../../src/exposed/gateway/gateway.js";
import { createMeter } from "../../../src/exposed/gateway/models/meter.js";
import type { TrafficMeter } from "../../../src/exposed/gateway/traffic.js";
import { openBroker } from "../../../src/secrets/broker.js";
import { startUpstream } from "../../support/upstream.js";
import { type Behaviour, makeProvider } from "./provider.js";

export const ANTHROPIC = "api.anthropic.com";
export const OPENAI = "api.openai.com";
export const LISTED = "models.example.com";
export const UNLISTED = "other.example.com";
export const GOOGLE = "generativelanguage.googleapis.com";
const HOSTS = [ANTHROPIC, OPENAI, GOOGLE, LISTED, UNLISTED, "openrouter.ai"];

export const URLS = {
  messages: `${ANTHROPIC}/v1/messages`,
  responses: `${OPENAI}/v1/responses`,
  chat: `${OPENAI}/v1/chat/completions`,
};
export type Api = keyof typeof URLS;
export const APIS = Object.keys(URLS) as Api[];

const hello = [{ role: "user", content: "Hello" }];
export const callTo = (api: Api, more: any = {}) => ({
  ...{
    messages: { model: "claude-haiku-4-5", max_tokens: 2000, messages: hello },
    responses: { model: "gpt-5", max_output_tokens: 2000, input: hello },
    chat: { model: "gpt-5", max_completion_tokens: 2000, messages: hello },
  }[api],
  ...more,
});

export interface SiteSetting {
  behave?: Behaviour;
  caps?: { tokens?: number; usd?: number };
  isUsdDefault?: boolean;
  providerTools?: any[];
  config?: any;
  /** Binds a secret to every host, so that replies are scrubbed. */
  hasSecret?: boolean;
  isMetered?: boolean;
  isUnreachable?: boolean;
  /** Whether the provider speaks it. */
  http2?: boolean;
  traffic?: TrafficMeter;
  onEvent?: (event: any) => void;
}

/** A metered gateway between an HTTP/2 client and a provider. Every name is dialled on loopback. */
export async function startSite(setting: SiteSetting = {}) {
  const provider = makeProvider(setting.behave);
  const upstream = await startUpstream(provider.handler, { http2: setting.http2 ?? true });
  const authority = await createAuthority();
  const secret: any = {
    name: "KEY",
    from: { command: "echo sk-real-7f3a9c1e5b2d" },
    hosts: HOSTS,
    header: "x-api-key",
  };
  const broker = await openBroker(setting.hasSecret ? [secret] : [], new AbortController().signal);

  const events: any[] = [];
  const stops: any[] = [];
  const warnings = new Set<string>();
  const record = (event: any) => {
    setting.onEvent?.(event);
    events.push(event);
    run.facts.spend = event.committed ?? run.facts.spend;
  };
  const progress: string[] = [];
  /** Time passes only when the gateway waits, or a test moves it. */
  const clock = {
    ms: 0,
    nowMs: () => clock.ms,
    sleep: async (ms: number) => clock.pass(ms),
    pass(ms: number) {
      clock.ms += ms;
    },
  };
  const run: any = {
    facts: { spend: { tokens: 0, usd: 0 } },
    stop: (reason: any) => stops.push(reason),
    warn: (warning: string) => warnings.add(warning),
    progress: (line: string) => progress.push(line),
    record,
  };
  const meter = meterRun(run, setting.caps ?? {}, {
    config: { hosts: [LISTED], ...setting.config },
    clock,
    isUsdDefault: setting.isUsdDefault ?? false,
    modelHosts: [],
    providerTools: setting.providerTools ?? [],
  });
  const allow: any = HOSTS.map((host) => ({ host, protocol: "https", port: 443, origin: "mayfly.yaml:3" }));
  const gateway = openGateway({
    authority,
    broker,
    record,
    traffic: setting.traffic,
    intercept: setting.isMetered === false ? undefined : createMeter(meter({ phase: "agent" }).options),
    policy: { allow, deny: [], key: "network.allow" },
    upstream: { connectTo: new Map(), allowPrivate: [], ca: upstream.ca },
    resolve: async () => ["11.0.0.1"],
    async dial() {
      if (setting.isUnreachable) throw new Error("no route");
      const socket = connect(upstream.port, "127.0.0.1").setNoDelay();
      await once(socket, "connect");
      return socket;
    },
  });
  const entrance = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => gateway.accept(socket, 443));
  await once(entrance.listen(0, "127.0.0.1"), "listening");
  const { port } = entrance.address() as AddressInfo;

  const tls = (servername: string, ALPNProtocols = ["h2"]) =>
    connectTls({ host: "127.0.0.1", port, servername, ca: authority.certificatePem, ALPNProtocols })
      .setNoDelay()
      .on("error", () => {});
  const sessions = new Map<string, ReturnType<typeof connectHttp2>>();
  /** Sends a request, and gives its stream. The URL has no scheme, and its path goes as written. */
  function open(url: string, body?: any, headers: Record<string, string> = {}) {
    const [, host, path] = /^([^/]+)(.*)$/.exec(url)! as unknown as [string, string, string];
    if (!sessions.has(host)) {
      const options = { createConnection: () => tls(host), maxSessionMemory: 500 };
      sessions.set(
        host,
        connectHttp2(`https://${host}`, options).on("error", () => {}),
      );
    }
    const key = broker.placeholders.KEY && { "x-api-key": broker.placeholders.KEY };
    const head = { ":method": body === undefined ? "GET" : "POST", ":path": path, ...key, ...headers };
    const stream = sessions
      .get(host)!
      .request(head)
      .on("error", () => {});
    return stream.end(typeof body === "object" && !Buffer.isBuffer(body) ? JSON.stringify(body) : body);
  }
  async function send(...request: Parameters<typeof open>) {
    const stream = open(...request);
    const [headers] = await once(stream, "response");
    return { status: headers[":status"] as number, headers, text: await readText(stream).catch(() => "broke off") };
  }

  return {
    ...provider,
    ...{ run, events, stops, warnings, progress, clock, upstream, gateway, tls, open, send },
    call: (api: Api, more?: any) => send(URLS[api], callTo(api, more)),
    ofType: (type: string) => events.filter((event) => event.type === type),
    async [Symbol.asyncDispose]() {
      for (const session of sessions.values()) session.destroy();
      await gateway[Symbol.asyncDispose]();
      entrance.close();
      await upstream[Symbol.asyncDispose]();
    },
  };
}
