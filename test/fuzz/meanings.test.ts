// The parsers behind rules with a protocol. test/access/kubernetes.test.ts also compares made-up URLs with a real server.
import { createParser } from "eventsource-parser";
import fc from "fast-check";
import { expect, test } from "vitest";
import { isDenial } from "../../src/exposed/gateway/messages.js";
import { MAX_REPLY_BYTES } from "../../src/exposed/gateway/protocols/mcp/limits.js";
import { readMessage } from "../../src/exposed/gateway/protocols/mcp/message.js";
import { filterEvents } from "../../src/exposed/gateway/protocols/mcp/replies.js";
import { parseStrictly } from "../../src/exposed/gateway/protocols/mcp/strict-json.js";
import { kubernetes } from "../../src/policy/rule-kinds/kubernetes.js";
import { readUrl } from "../../src/policy/rule-kinds/kubernetes-urls.js";
import { cuts, drain, edits, mutated, runs, streamed, textOf, UNCUT } from "./fuzzing.js";

test("a Kubernetes URL that the default allows leads to no Secret or shell, however a proxy cleans it", () => {
  const pieces = [
    "/pods",
    "/pods/a",
    "/secrets",
    "/exec",
    "/log",
    "/..",
    "/%2e%2E",
    "%2f",
    "%252f",
    "/",
    "\\",
    ";a",
    "%",
    "%00",
    "/watch",
    "/namespaces/a",
  ];
  const outcomes = new Set<boolean>();
  const property = fc.property(
    fc.constantFrom("/api/v1", "/api/v1/namespaces/a", "/openapi/v3"),
    textOf(pieces, 4),
    (start, rest) => {
      const meaning = readUrl("GET", start + rest, "");
      const isAllowed = typeof meaning !== "string" && kubernetes.allows({}, meaning);
      outcomes.add(isAllowed);
      if (!isAllowed) return;
      const cleaned = new URL(
        `https://host${decodeURIComponent(start + rest)
          .replace(/;[^/]*/g, "")
          .replace(/\/+/g, "/")}`,
      ).pathname;
      expect(cleaned).not.toMatch(/^\/api\/v1(\/watch)?(\/namespaces\/[^/]+)?\/(secrets|pods\/[^/]+\/exec)(\/|$)/);
    },
  );
  fc.assert(property, runs(3000));
  expect(outcomes.size).toBe(2);
});

test("any JSON passes as it is, unless one of its objects has a key twice", () => {
  const property = fc.property(fc.jsonValue(), fc.string(), fc.string(), (value, key, other) => {
    const [inner, name] = [JSON.stringify(value), JSON.stringify(key)];
    const escaped = `"${other.replace(/./gs, (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`)}"`;
    expect(parseStrictly(Buffer.from(inner))).toEqual({ value: JSON.parse(inner) });
    const text = `[${name},${name},{${name}:${inner}, "": 0,${escaped}:{${name}:${name}}}]`;
    expect(isDenial(parseStrictly(Buffer.from(text)))).toBe(new Set([key, other, ""]).size < 3);
  });
  fc.assert(property, runs(500));
});

test("a damaged MCP call is refused, or read as what it now says", () => {
  const call = Buffer.from(
    '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read","arguments":{"name":"a\\"b"}}}',
  );
  const outcomes = new Set<boolean>();
  const property = fc.property(edits, (changes) => {
    const bytes = mutated(call, changes);
    const message = readMessage(bytes);
    outcomes.add(isDenial(message));
    if (isDenial(message)) return;
    const { method, params } = JSON.parse(bytes.toString());
    expect([message.method, message.meaning.name]).toEqual([method, method === "tools/call" ? params.name : undefined]);
  });
  fc.assert(property, runs(3000));
  expect(outcomes.size).toBe(2);
});

const filter = { pass: (message: any) => (message?.hidden ? undefined : message), onEndpoint() {} };

test("a client gets no event that the filter dropped, however the stream is written and cut", async () => {
  const pieces = [
    'data: {"hidden":1}',
    'data: {"é":1}',
    'data: {"hidden"',
    "data: :1}",
    "id: 1",
    ": note",
    "event: message",
    "\n",
    "\n\n",
    "\n\n",
    "\r",
    "\r\n\r\n",
  ];
  const messagesIn = async (text: string, where = UNCUT) => {
    const { output, error } = await drain(filterEvents(streamed(Buffer.from(text), where), filter, () => true));
    const messages: unknown[] = [];
    createParser({ onEvent: ({ data }) => messages.push(JSON.parse(data)) }).feed(output.toString());
    return error ?? messages;
  };
  expect(await messagesIn(`${pieces[0]}\n\n${pieces[1]}\n\n`)).toEqual([{ é: 1 }]);
  const property = fc.asyncProperty(textOf(pieces, 12), cuts, async (text, where) => {
    const messages = await messagesIn(`${text}\n\n`, where);
    expect(messages).toEqual(await messagesIn(`${text}\n\n`));
    expect(messages).not.toContainEqual({ hidden: 1 });
  });
  await fc.assert(property, runs(500));
});

test("an event that never ends is cut off at the cap", async () => {
  const megabytes = Array(MAX_REPLY_BYTES / 2 ** 20 + 1).fill(Buffer.alloc(2 ** 20, "a"));
  const { error } = await drain(filterEvents([Buffer.from("data: "), ...megabytes], filter, () => true));
  expect(error?.message).toContain("has over");
});
