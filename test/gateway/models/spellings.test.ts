import { once } from "node:events";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { BufferPool } from "../../../src/exposed/gateway/buffer-pool.js";
import {
  MAX_BUFFERED_BYTES,
  MAX_JSON_MARKS,
  MAX_REQUEST_BYTES,
  MAX_TURNS,
} from "../../../src/exposed/gateway/models/limits.js";
import { ANTHROPIC, callTo, LISTED, OPENAI, startSite, UNLISTED, URLS } from "./site.js";

const CALL = JSON.stringify(callTo("messages"));
const caps = { tokens: 1e6 };

test.for([ANTHROPIC, LISTED, UNLISTED])("no spelling of a path reaches %s unmetered", async (host) => {
  await using site = await startSite({ caps });
  const metered = ["/v1/messages?beta=true", "/V1/Messages", "//v1//messages/", "/v1/%6dessages", "/v1%2f%256dessages"];
  metered.push("/anthropic/v1/messages", "/files/v1/messages", "/messages");
  for (const path of metered) expect((await site.send(host + path, CALL)).status, path).toBe(200);
  for (const method of ["PUT", "PATCH"]) await site.send(`${host}/v1/messages`, CALL, { ":method": method });
  expect(site.ofType("model.reserved")).toHaveLength(metered.length + 2);

  const refused = ["/v1/messages/count_tokens/..", "/v1/x/%2e%2e/messages", "/v1/messages;a", "/v1\\messages"];
  refused.push("/v1/messages%3f/count_tokens", "/v1/messages%00/count_tokens", "/v1/messages%20");
  for (const path of refused) expect((await site.send(host + path, CALL)).status, path).toBe(400);
  const override = { "x-original-url": "/v1/messages" };
  expect((await site.send(`${host}/v1/messages/count_tokens`, CALL, override)).status).toBe(400);
  expect(site.received).toHaveLength(metered.length + 2);
});

test("the host gets the body that was judged, with no repeated key and no compression", async () => {
  await using site = await startSite({ caps });
  const twice = `{"max_tokens":64000,"tools":[{"type":"web_search_20250305"}],${CALL.slice(1, -1)},"t\\u006fols":[]}`;
  await site.send(URLS.messages, twice);
  expect(site.received[0]!.text).not.toMatch(/64000|web_search/);
  for (const [encoding, compress] of Object.entries({ gzip: gzipSync, deflate: deflateSync, br: brotliCompressSync })) {
    await site.send(`${UNLISTED}/v1/messages`, compress(CALL), { "content-encoding": encoding });
    expect(site.received.at(-1)!.text).toBe(CALL);
    expect(site.received.at(-1)!.headers["content-encoding"]).toBeUndefined();
  }
  expect(site.ofType("model.usage")).toHaveLength(4);
});

test.for([ANTHROPIC, UNLISTED])(
  "a body that %s might read otherwise, or that is too large, is refused",
  async (host) => {
    await using site = await startSite();
    const withField = (more: any) => JSON.stringify(callTo("messages", more));
    const gzip = { "content-encoding": "gzip" };
    const cases: [number, any, any?][] = [
      [400, `\ufeff${CALL}`],
      [400, Buffer.from(CALL, "utf16le")],
      [400, `${CALL.slice(0, -1)},"temperature":NaN}`],
      [400, CALL.replace('"model"', '"Model"')],
      [400, withField({ "max_to\u212aens": 64_000 })],
      [400, withField({ tools: [{ name: "t", Type: "web_search_20250305" }] })],
      [400, withField({ max_tokens: "64000" })],
      [400, withField({ max_tokens: -1 })],
      [400, withField({ model: { toString: 1 } })],
      [400, `{"model":"m","messages":${"[".repeat(100_000)}${"]".repeat(100_000)}}`],
      [400, withField({ messages: Array(MAX_TURNS + 1).fill(0) })],
      [400, "not gzip", gzip],
      [413, Buffer.alloc(MAX_REQUEST_BYTES + 1, " ")],
      [415, CALL, { "content-encoding": "zstd" }],
      [413, gzipSync(Buffer.alloc(MAX_REQUEST_BYTES + 1, " ")), gzip],
      [413, `{"model":"m","messages":[${"0,".repeat(MAX_JSON_MARKS)}0]}`],
    ];
    for (const [status, body, headers] of cases) {
      expect((await site.send(`${host}/v1/messages`, body, headers)).status, String(body).slice(0, 200)).toBe(status);
    }
    expect(site.received).toEqual([]);
    expect((await site.send(`${host}/v1/messages`, CALL)).status).toBe(200);
  },
);

test("another service's requests pass byte for byte under a cap", async () => {
  await using site = await startSite({ caps: { tokens: 1 } });
  const requests = [
    ["/channels/1/messages", '{ "content": "hi", "id": 12345678901234567890 }'],
    ["/v1/messages", "To=1&Body=hi"],
    ["/v1/files", "an upload"],
  ];
  for (const [path, body] of requests) await site.send(UNLISTED + path, body);
  expect(site.received.map(({ url, text }) => [url, text])).toEqual(requests);
  expect(site.events.filter(({ type }) => type.startsWith("model."))).toEqual([]);
});

test("a WebSocket to a model API gets 426, and any other reaches its host", async () => {
  await using site = await startSite();
  const upgrade = async (host: string, path: string) => {
    const socket = site.tls(host, ["http/1.1"]);
    socket.write(`GET ${path} HTTP/1.1\r\nhost: ${host}\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n`);
    const [head] = await once(socket, "data");
    socket.destroy();
    return String(head);
  };
  expect(await upgrade(OPENAI, "/v1/responses")).toContain(" 426 ");
  expect(await upgrade(LISTED, "/anything")).toContain(" 426 ");
  expect(await upgrade(UNLISTED, "/v1/responses")).toContain(" 426 ");
  await upgrade(UNLISTED, "/chat");
  expect(site.upstream.requests).toMatchObject([{ url: "/chat" }]);
});

test("buffered bodies are capped in total, and their room comes back", () => {
  const pool = new BufferPool(MAX_BUFFERED_BYTES);
  const first = new AbortController();
  const second = pool.open(new AbortController().signal);
  expect(pool.open(first.signal)(MAX_BUFFERED_BYTES)).toBe(true);
  expect(second(1)).toBe(false);
  first.abort();
  expect(second(MAX_BUFFERED_BYTES)).toBe(true);
});
