import { createHash } from "node:crypto";
import { once } from "node:events";
import { Agent, WebSocket } from "undici";
import { expect, test } from "vitest";
import { API, REAL, sendRaw, startGateway } from "./harness.js";

const frame = (flags: number, text: string) => Buffer.concat([Buffer.from([flags, text.length]), Buffer.from(text)]);

function accept({ headers }: any, socket: any, extra = "") {
  const key = createHash("sha1").update(`${headers["sec-websocket-key"]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`);
  const upgrade = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n";
  socket.write(`${upgrade}Sec-WebSocket-Accept: ${key.digest("base64")}\r\n${extra}\r\n`);
}

function openWebSocket(site: any) {
  const connect = (_: any, done: any) => {
    const socket = site.tls().once("secureConnect", () => done(null, socket));
  };
  const headers = { authorization: `Bearer ${site.placeholder}` };
  return new WebSocket(`wss://${API}/ws`, { dispatcher: new Agent({ connect }), headers });
}

const handshake = (host: string) =>
  `GET / HTTP/1.1\r\nHost: ${host}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n`;

test.for([undefined, "authorization"])("frames flow both ways and are journalled (secret in: %s)", async (header) => {
  const site = await startGateway({
    secretHeader: header,
    onUpgrade(request, socket) {
      accept(request, socket);
      socket.on("data", (sent: Buffer) => {
        const payload = sent.subarray(6).map((byte, index) => byte ^ sent[2 + (index % 4)]!);
        socket.write(frame(sent[0]!, String(payload)));
      });
    },
  });
  const client = openWebSocket(site);
  await once(client, "open");
  client.send("ask");
  expect((await once(client, "message"))[0].data).toBe("ask");
  await site.close();
  expect(site.ofType("net.http")).toMatchObject([{ status: 101, urlPath: "/ws", bytesUp: 9, bytesDown: 5 }]);
});

test("a secret is scrubbed across fragments and in a long frame, and compression is not offered", async () => {
  const padding = "x".repeat(256 * 1024 - 5);
  const site = await startGateway({
    secretHeader: "authorization",
    onUpgrade(request, socket) {
      accept(request, socket);
      socket.write(Buffer.concat([frame(0x01, REAL.slice(0, 9)), frame(0x89, "ping"), frame(0x80, REAL.slice(9))]));
      const header = Buffer.from([0x81, 127, 0, 0, 0, 0, 0, 0, 0, 0]);
      header.writeUInt32BE(padding.length + REAL.length, 6);
      socket.write(Buffer.concat([header, Buffer.from(padding + REAL)]));
    },
  });
  const messages: string[] = [];
  openWebSocket(site).addEventListener("message", ({ data }) => messages.push(data.replace(padding, "…")));
  const masked = "*".repeat(REAL.length);
  await expect.poll(() => messages, { timeout: 30_000 }).toEqual([masked, `…${masked}`]);
  const { headers } = site.upstream.requests[0]!;
  expect([headers.authorization, headers["sec-websocket-extensions"]]).toEqual([`Bearer ${REAL}`, undefined]);
});

test("a secret's host that compresses anyway is cut off", async () => {
  const site = await startGateway({
    secretHeader: "authorization",
    onUpgrade(request, socket) {
      accept(request, socket);
      socket.write(frame(0xc1, "opaque"));
    },
  });
  await once(openWebSocket(site), "close");
  expect(await site.journalled()).toMatchObject([{ bytesDown: 0, error: expect.stringContaining("compressed") }]);
});

test("an upgrade behind an unanswered request closes the connection, and both are journalled", async () => {
  const site = await startGateway({ handler: () => {} });
  expect(await sendRaw(site.tls(), `GET /slow HTTP/1.1\r\nHost: ${API}\r\n\r\n${handshake(API)}`)).toBe("");
  expect(await site.journalled(2)).toMatchObject([{ error: expect.any(String) }, { error: expect.any(String) }]);
});

test("a declined upgrade opens no tunnel, and an unlisted host gets none", async () => {
  const site = await startGateway();
  const hidden = "GET /hidden HTTP/1.1\r\nHost: b\r\n\r\n";
  expect(await sendRaw(site.tls(), handshake(API) + hidden)).toMatch(/^HTTP\/1.1 426/);
  expect(await sendRaw(site.tls("b.example.com"), handshake("b.example.com"))).toMatch(/^HTTP\/1.1 403/);
  expect(site.upstream.requests).toHaveLength(1);
  expect(await site.journalled(2)).toMatchObject([{ status: 426, bytesUp: 0 }, { verdict: "deny" }]);
});
