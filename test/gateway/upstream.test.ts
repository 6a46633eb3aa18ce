import { once } from "node:events";
import { createServer } from "node:http";
import { type AddressInfo, connect } from "node:net";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Secret } from "../../src/base/secret.js";
import { CONNECT_TIMEOUT_MS } from "../../src/exposed/gateway/limits.js";
import { isPublicAddress } from "../../src/exposed/gateway/upstream/addresses.js";
import { API, PUBLIC_ADDRESS, rule, startGateway, VERSIONS } from "./harness.js";

const URL = `https://${API}/`;

test.for([
  ...["127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.169.254", "100.100.100.200"],
  ...["168.63.129.16", "198.18.0.1", "224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1%lo", "fd00:ec2::254"],
  ...["::ffff:10.0.0.1", "::ffff:7f00:1", "::7f00:1", "64:ff9b::a9fe:a9fe", "64:ff9b:1::b00:1", "2002:7f00:1::"],
  ...["2001::1", "fec0::1", "ff02::1", "2001:db8::1", "example.com", "0x0b.1"],
])("%s is not a public address", (address) => expect(isPublicAddress(address)).toBe(false));

test.for(["11.0.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::b00:1"])("%s is a public address", (address) =>
  expect(isPublicAddress(address)).toBe(true),
);

describe.for(VERSIONS)("with curl %s", (version) => {
  test("one private answer denies the name, and nothing is dialled", async () => {
    const site = await startGateway({ resolve: async () => [PUBLIC_ADDRESS, "::ffff:10.0.0.1"] });
    const reply = await site.curl(version, URL);
    expect(reply).toMatchObject({ status: 403, body: expect.stringContaining("upstream.allowPrivate") });
    expect(site.ofType("net.http")).toMatchObject([{ verdict: "deny", suggestion: expect.stringContaining(API) }]);
    expect(site.dialled).toEqual([]);
  });

  test("a host that is down reads as an outage, and is tried again on the next request", async () => {
    const beforeDial = vi.fn().mockRejectedValueOnce(Object.assign(new Error(), { code: "ECONNREFUSED" }));
    const site = await startGateway({ beforeDial });
    const reply = await site.curl(version, URL);
    expect(reply).toMatchObject({ status: 502, body: expect.stringContaining("ECONNREFUSED") });
    expect(reply.body).not.toMatch(/denied|add /);
    expect(site.ofType("net.http")).toMatchObject([{ verdict: "allow", status: 502, error: expect.any(String) }]);
    expect((await site.curl(version, URL)).status).toBe(200);
  });

  test.for([
    ["an unknown issuer", { upstream: { ca: undefined } }],
    ["another name", { certificateFor: "other.example.com" }],
  ] as const)("a certificate with %s gets no request", async ([, setting]) => {
    const site = await startGateway({ ...setting, secretHeader: "x-api-key" });
    const reply = await site.curl(version, "-H", `x-api-key: ${site.placeholder}`, URL);
    expect(reply).toMatchObject({ status: 502, body: expect.stringContaining("TLS failed") });
    expect([site.upstream.requests, site.ofType("secret.used")]).toEqual([[], []]);
  });

  test.for([true, false])("connections are reused, and replaced once closed (host has HTTP/2: %s)", async (http2) => {
    const site = await startGateway({ http2 });
    expect((await site.curl(version, URL, URL, URL)).body).toBe("hello\nhello\nhello");
    expect(site.dialled).toEqual([PUBLIC_ADDRESS]);
    for (const socket of site.upstream.sockets) socket.destroy();
    expect((await site.curl(version, URL)).body).toBe("hello");
  });
});

test.for([
  ["allowPrivate", { upstream: { allowPrivate: [API] } }, "10.0.0.1"],
  ["a mirror", { allow: [rule(API, { mirror: {} })] }, "10.0.0.1"],
  ["connectTo", { upstream: { connectTo: new Map([[`${API}:443`, { host: "10.9.9.9", port: 443 }]]) } }, "10.9.9.9"],
] as const)("%s admits a private address", async ([, setting, address]) => {
  const site = await startGateway({ ...(setting as any), resolve: async () => ["10.0.0.1"] });
  expect((await site.curl(URL)).status).toBe(200);
  expect(site.dialled).toEqual([address]);
});

test("a mirror's private connection serves no other rule for its name", async () => {
  const allow = [rule(API, { paths: ["/npm/**"], mirror: {} }), rule(API)];
  const site = await startGateway({ allow, resolve: async () => ["10.0.0.1"] });
  expect((await site.curl(`${URL}npm/a`)).status).toBe(200);
  expect((await site.curl(`${URL}admin`)).status).toBe(403);
});

test("a name that turns private is refused on its next connection", async () => {
  const resolve = vi.fn().mockResolvedValueOnce([PUBLIC_ADDRESS]).mockResolvedValue(["10.0.0.1"]);
  const site = await startGateway({ resolve });
  expect((await site.curl(URL)).status).toBe(200);
  for (const socket of site.upstream.sockets) socket.destroy();
  expect((await site.curl(URL)).status).toBe(403);
  expect(site.dialled).toEqual([PUBLIC_ADDRESS]);
});

test("a dead first address gives way to the other family", async () => {
  const site = await startGateway({
    resolve: async () => ["2600::1", "2600::2", PUBLIC_ADDRESS],
    beforeDial: async (address, signal) => {
      if (address !== PUBLIC_ADDRESS) await once(signal, "abort").then(() => signal.throwIfAborted());
    },
  });
  expect((await site.curl(URL)).status).toBe(200);
  expect(site.dialled.slice(0, 2)).toEqual(["2600::1", PUBLIC_ADDRESS]);
});

test("a host that never accepts the connection gets a 502", async () => {
  const dialling = new EventTarget();
  const site = await startGateway({ beforeDial: () => new Promise(() => dialling.dispatchEvent(new Event("dial"))) });
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const reply = site.curl(URL);
  await once(dialling, "dial");
  vi.advanceTimersByTime(CONNECT_TIMEOUT_MS);
  expect(await reply).toMatchObject({ status: 502, body: expect.stringContaining("connecting took over") });
});

describe("a mirror behind a proxy", () => {
  async function startProxied(password: string) {
    const seen: string[] = [];
    const expected = `Basic ${btoa("me:p@ssword")}`;
    const proxy = createServer((request, response) => {
      seen.push(request.url!);
      response.end(`proxied with ${request.headers["proxy-authorization"]}`);
    });
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void proxy.close());
    const url = new Secret(`http://me:${password}@proxy.corp:${(proxy.address() as AddressInfo).port}`);
    const site = await startGateway({
      upstream: { ca: undefined },
      allow: ({ ca }) => ["https", "http"].map((protocol) => rule(API, { protocol, mirror: { proxy: url, ca } })),
    });
    proxy.on("connect", (request, client) => {
      seen.push(request.url!);
      client.on("error", () => {});
      if (request.headers["proxy-authorization"] !== expected) return void client.end("HTTP/1.1 407 No\r\n\r\n");
      const host = connect(site.upstream.port, "127.0.0.1").on("error", () => {});
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      client.pipe(host).pipe(client);
    });
    return { site, seen };
  }

  test("is reached by name, and a denied host never reaches the proxy", async () => {
    const { site, seen } = await startProxied("p%40ssword");
    for (const version of VERSIONS) expect((await site.curl(version, URL)).body).toBe("hello");
    expect((await site.curl(`http://${API}/a`)).body).toMatch(/^proxied with Basic \*+$/);
    expect((await site.curl("https://other.example.com/")).status).toBe(403);
    expect(seen).toEqual([`${API}:443`, `${API}:443`, `http://${API}/a`]);
    expect(new Set(site.resolved)).toEqual(new Set(["proxy.corp"]));
    expect(site.upstream.requests[1]!.headers["proxy-authorization"]).toBeUndefined();
  });

  test("reports the proxy's refusal without its password", async () => {
    const { site } = await startProxied("wrong-password");
    expect(await site.curl(URL)).toMatchObject({ status: 502, body: expect.stringContaining("proxy answered 407") });
    expect(JSON.stringify(site.events)).not.toContain("wrong-password");
  });
});

test("a long burst of HTTP/2 posts sends no resets, for which a host would drop the connection", async () => {
  const sessions = new Set();
  const site = await startGateway({
    handler(request: any, response) {
      sessions.add(request.stream.session);
      request.resume().on("end", () => response.end("ok"));
    },
  });
  const client = site.http2();
  onTestFinished(() => client.destroy());
  for (let count = 0; count < 1500; count++)
    expect(await text(client.request({ ":method": "POST" }).end("x"))).toBe("ok");
  expect(sessions.size).toBe(1);
});
