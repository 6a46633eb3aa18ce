import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { connect as connectHttp2 } from "node:http2";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Duplex } from "node:stream";
import { connect as connectTls } from "node:tls";
import { execa } from "execa";
import { onTestFinished, vi } from "vitest";
import { createAuthority } from "../../src/exposed/gateway/authority.js";
import { openGateway } from "../../src/exposed/gateway/gateway.js";
import { GATEWAY_ADDRESS } from "../../src/sandbox/layout.js";
import { openBroker } from "../../src/secrets/broker.js";
import { type Handler, startUpstream, type UpstreamOptions } from "../support/upstream.js";

export const API = "api.example.com";
export const REAL = "sk-Live/9f+Qx7Zr2=Tm4Vb8Kd1Hw";
/** Only ever handed to the injected dialler, which connects to loopback. */
export const PUBLIC_ADDRESS = "11.0.0.1";

export const rule = (host: string, more: any = {}) => ({
  host,
  protocol: "https",
  port: more.protocol === "http" ? 80 : 443,
  origin: "mayfly.yaml:3",
  ...more,
});

interface Setting extends UpstreamOptions {
  handler?: Handler;
  allow?: any[] | ((upstream: any) => any[]);
  deny?: any[];
  /** Binds a secret to `API`, in this header. */
  secretHeader?: string;
  /** More secrets, each with `value` in place of `from`. */
  secrets?: any[];
  traffic?: any;
  intercept?: any;
  asker?: any;
  upstream?: any;
  resolve?: (host: string) => Promise<string[]>;
  /** May delay or fail a dial. */
  beforeDial?: (address: string, signal: AbortSignal) => Promise<void>;
  /** The journal takes until what it gives has settled. */
  onEvent?: (event: any) => unknown;
  /** The HTTPS port gets real sockets, as a port that was handed over does, and the plain one bare streams. */
  isDirect?: boolean;
}

/** Like an SSH channel, it has none of a socket's own methods. */
function asChannel(socket: Socket): Duplex {
  const channel = new Duplex({
    read: () => void socket.resume(),
    write: (chunk, _, done) => void socket.write(chunk, done),
    final: (done) => void socket.end(done),
    destroy: (error, done) => {
      socket.destroy();
      done(error);
    },
  });
  socket.on("data", (chunk) => channel.push(chunk) || socket.pause());
  socket.on("end", () => channel.push(null));
  socket
    .on("error", () => {})
    .on("close", (failed) => (failed || !socket.readableEnded || !channel.writableEnded) && channel.destroy());
  return channel;
}

export async function temporaryFolder(): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), "mayfly-gateway-"));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

/** Listens on loopback until the test ends, and gives the port. */
export async function listen(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

/** A gateway between real clients and a real server, all on loopback. It is closed when the test ends. */
export async function startGateway(setting: Setting = {}) {
  const upstream = await startUpstream(setting.handler, setting);
  const authority = await createAuthority();
  const folder = await temporaryFolder();
  const caFile = join(folder, "ca.pem");
  await writeFile(caFile, authority.certificatePem);
  await writeFile(join(folder, "key"), REAL);
  const grant: any = {
    name: "API_KEY",
    from: { file: join(folder, "key") },
    hosts: [API],
    header: setting.secretHeader,
  };
  const grants = setting.secretHeader ? [grant] : [];
  for (const { value, ...more } of setting.secrets ?? []) {
    await writeFile(join(folder, more.name), value);
    grants.push({ header: "authorization", from: { file: join(folder, more.name) }, ...more });
  }
  const broker = await openBroker(grants, new AbortController().signal);

  const events: any[] = [];
  const resolved: string[] = [];
  const dialled: string[] = [];
  const { allow = [rule(API)], deny = [] } = setting;
  const gateway = openGateway({
    authority,
    broker,
    traffic: setting.traffic,
    intercept: setting.intercept,
    asker: setting.asker,
    policy: { allow: typeof allow === "function" ? allow(upstream) : allow, deny, key: "network.allow" },
    upstream: { connectTo: new Map(), allowPrivate: [], ca: upstream.ca, ...setting.upstream },
    record(event) {
      const written = setting.onEvent?.(event);
      events.push(event);
      return written;
    },
    async resolve(host) {
      resolved.push(host);
      return setting.resolve?.(host) ?? [PUBLIC_ADDRESS];
    },
    async dial(address, port, signal) {
      dialled.push(address);
      await setting.beforeDial?.(address, signal);
      const socket = connect({ 80: upstream.httpPort, 443: upstream.port }[port] ?? port, "127.0.0.1").setNoDelay();
      await once(socket, "connect");
      return socket;
    },
  });
  // One port gets bare streams and the other real sockets.
  const { isDirect } = setting;
  const [secure, plain] = [
    createServer({ allowHalfOpen: true, noDelay: true }, (socket) =>
      gateway.accept(isDirect ? socket : asChannel(socket), 443),
    ),
    createServer({ allowHalfOpen: true, noDelay: true }, (socket) =>
      gateway.accept(isDirect ? asChannel(socket) : socket, 80),
    ),
  ];
  await Promise.all([secure, plain].map((server) => once(server.listen(0, "127.0.0.1"), "listening")));
  const [port, httpPort] = [secure, plain].map((server) => (server.address() as AddressInfo).port) as [number, number];
  const close = () => gateway[Symbol.asyncDispose]();
  onTestFinished(async () => {
    await close();
    secure.close();
    plain.close();
    await upstream[Symbol.asyncDispose]();
  });

  /** A loopback port that stands for this port of this host in a sandbox. */
  const expose = async (host: string, guestPort: number) => {
    const address = gateway.addresses.get(host as any) ?? GATEWAY_ADDRESS;
    const { stream } = gateway.listeners.find((each) => each.address === address && each.port === guestPort)!;
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) =>
      gateway.accept(asChannel(socket), guestPort, stream),
    );
    return listen(server);
  };
  const tls = (servername = API, more = {}) =>
    connectTls({ host: "127.0.0.1", port, servername, ca: authority.certificatePem, ...more }).on("error", () => {});
  const route = ["--connect-to", `:443:127.0.0.1:${port}`, "--connect-to", `::127.0.0.1:${httpPort}`];
  const curl = async (...args: string[]) => {
    const common = ["-qsS", "--noproxy", "*", "--cacert", caFile, "-w", "%{stderr}%{http_code}"];
    const { stdout, stderr, exitCode } = await execa("curl", [...common, ...args], { reject: false });
    return { body: stdout, status: Number(stderr.slice(-3)), exitCode };
  };
  const ofType = (type: string) => events.filter((event) => event.type === type);
  return {
    ...{ gateway, upstream, authority, broker, events, resolved, dialled, folder, caFile, port, httpPort, close },
    placeholder: broker.placeholders.API_KEY!,
    ofType,
    expose,
    tls,
    plain: () => connect(httpPort, "127.0.0.1").on("error", () => {}),
    http2: (host = API) =>
      connectHttp2(`https://${host}`, { createConnection: () => tls(host, { ALPNProtocols: ["h2"] }) }).on(
        "error",
        () => {},
      ),
    curl: (...args: string[]) => curl(...route, ...args),
    /** `to` is as for curl's `--connect-to`. */
    curlVia: (to: string, ...args: string[]) => curl("--connect-to", to, ...args),
    /** Waits for this many events of a type. */
    journalled: (count = 1, type = "net.http") =>
      vi.waitUntil(() => ofType(type).length >= count && ofType(type), { timeout: 30_000, interval: 5 }),
  };
}

/** Sends the bytes, closes the sending half, and returns all that comes back. */
export async function sendRaw(socket: Duplex, text: string): Promise<string> {
  let reply = "";
  socket.on("data", (chunk) => {
    reply += chunk.toString("latin1");
  });
  socket.end(text, "latin1");
  await closed(socket);
  return reply;
}

export const closed = (stream: { once(event: "close", listener: () => void): unknown }) =>
  new Promise<void>((resolve) => stream.once("close", resolve));

export const VERSIONS = ["--http1.1", "--http2"];
