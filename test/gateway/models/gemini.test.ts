import { once } from "node:events";
import { expect, test, vi } from "vitest";
import { type Behaviour, event } from "./provider.js";
import { GOOGLE, type SiteSetting, startSite, UNLISTED } from "./site.js";

const MODEL = "/v1beta/models/gemini-3.5-flash";
const WHOLE = `${GOOGLE}${MODEL}:generateContent`;
const STREAM = `${GOOGLE}${MODEL}:streamGenerateContent?alt=sse`;
const saying = (...parts: any[]) => ({ contents: [{ role: "user", parts }] });
const HELLO = saying({ text: "Hello" });

const chunk = (thoughts: number, finishReason?: string) => ({
  candidates: [{ content: { role: "model", parts: [{ text: "Hi" }] }, finishReason }],
  usageMetadata: {
    promptTokenCount: 30,
    cachedContentTokenCount: 20,
    candidatesTokenCount: 5,
    thoughtsTokenCount: thoughts,
    totalTokenCount: 35 + thoughts,
  },
});

/** `thoughtsFor` is given the call's output limit. */
const answering =
  (thoughtsFor: (limit: number) => number = () => 100): Behaviour =>
  ({ url, body }, response) => {
    const chunks = [chunk(0), chunk(thoughtsFor(body.generationConfig?.maxOutputTokens ?? 65_536), "STOP")];
    const isSse = url.includes("alt=sse");
    response.writeHead(200, { "content-type": isSse ? "text/event-stream" : "application/json" });
    if (url.includes(":countTokens")) response.end('{"totalTokens":10000}');
    else response.end(isSse ? chunks.map(event).join("") : JSON.stringify(/stream/.test(url) ? chunks : chunks[1]));
  };
const start = (setting: SiteSetting = {}) => startSite({ behave: answering(), caps: { usd: 5 }, ...setting });

test("thoughts are priced as output and cached tokens once, however the reply comes and whatever the host", async () => {
  await using site = await start();
  const urls = [WHOLE, STREAM, STREAM.replace("?alt=sse", ""), WHOLE.replace(GOOGLE, UNLISTED)];
  for (const url of urls) expect((await site.send(url, HELLO)).status).toBe(200);
  const usage = {
    model: "gemini-3.5-flash",
    estimated: false,
    parts: { input: 10, cacheRead: 20, output: 105 },
    usd: expect.closeTo((10 * 1.5 + 20 * 0.15 + 105 * 9) / 1e6, 9),
  };
  expect(site.ofType("model.usage")).toMatchObject(urls.map(() => usage));
});

test.for([
  {},
  { generationConfig: { maxOutputTokens: 0 } },
  { generationConfig: { maxOutputTokens: 65_536 } },
  { generation_config: { max_output_tokens: 65_536 } },
])("a model that thinks up to its limit stays under the cap, with 20 calls at once of %j", async (settings) => {
  const limits: number[] = [];
  const behave = answering((limit) => Math.max(0, limits[limits.push(limit) - 1]! - 5));
  await using site = await start({ caps: { usd: 0.5 }, behave });
  await Promise.all(Array.from({ length: 20 }, () => site.send(STREAM, { ...HELLO, ...settings })));
  expect(limits.length).toBeGreaterThan(0);
  expect(limits.reduce((sum, limit) => sum + (limit * 9) / 1e6, 0)).toBeLessThanOrEqual(0.5);
  expect(site.run.facts.spend.usd).toBeLessThanOrEqual(0.5);
  expect(site.received.map(({ text }) => text).join()).not.toContain("_");
});

test("hanging up after a running total is charged the whole limit", async () => {
  await using site = await start({
    behave(_call, response) {
      response.writeHead(200, { "content-type": "text/event-stream" }).write(event(chunk(0)));
    },
  });
  const stream = site.open(STREAM, { ...HELLO, generationConfig: { maxOutputTokens: 5000 } });
  await once(stream, "data");
  stream.destroy();
  await vi.waitFor(() => expect(site.ofType("model.usage")).toMatchObject([{ estimated: true }]));
  expect(site.ofType("model.usage")[0].tokens).toBeGreaterThan(5000);
});

const LINK = { file_data: { file_uri: "https://example.com/?secret" } };
test.for([
  ["search", { ...HELLO, tools: [{ googleSearch: {} }] }],
  ["search", { ...HELLO, tools: { functionDeclarations: [], google_search: {} } }],
  ["fetch", { ...HELLO, tools: [{ url_context: {} }] }],
  ["fetch", saying(LINK)],
  ["fetch", { ...HELLO, system_instruction: { parts: LINK } }],
  ["fetch", saying({ functionResponse: { name: "f", response: {}, parts: [LINK] } })],
  ["code", { ...HELLO, tools: [{ codeExecution: {} }] }],
  ["files", { ...HELLO, cached_content: "cachedContents/a" }],
] as const)("%s needs its grant, also in a count: %j", async ([tool, body]) => {
  await using site = await start({ caps: {} });
  expect((await site.send(WHOLE, body)).text).toContain(`add ${tool} to network.providerTools`);
  expect((await site.send(`${GOOGLE}${MODEL}:countTokens`, { generate_content_request: body })).status).toBe(403);
  expect(site.received).toEqual([]);
  await using granted = await start({ caps: {}, providerTools: [tool] });
  expect((await granted.send(WHOLE, body)).status).toBe(200);
});

test("what cannot be bounded or read in one way is refused, and a tool's own JSON is not taken for it", async () => {
  await using site = await start();
  const refused: [string, any, string][] = [
    [WHOLE, { ...HELLO, generationConfig: {}, generation_config: {} }, "twice"],
    [WHOLE, { ...HELLO, generationConfig: { maxOutputTokens: "99999" } }, "not a count"],
    [WHOLE, { ...HELLO, generationConfig: { MaxOutputTokens: 99_999 } }, "MaxOutputTokens"],
    [WHOLE, { ...HELLO, generationConfig: { responseModalities: ["IMAGE"] } }, "not text"],
    [STREAM, { ...HELLO, generationConfig: { candidateCount: 8 } }, "several answers"],
    [WHOLE, { ...HELLO, serviceTier: "priority" }, "priority tier"],
    [WHOLE, { ...HELLO, tools: [{ newTool: {} }] }, "newTool"],
    [WHOLE, saying({ inlineData: { mimeType: "audio/wav", data: "AAAA" } }), "sound"],
    [WHOLE, { contents: [[HELLO.contents]] }, "not an object"],
    [`${WHOLE}?fields=candidates`, HELLO, "fields"],
    [`${GOOGLE}/batch?$httpMethod=POST`, undefined, "two ways"],
    [WHOLE, undefined, "JSON object"],
    [`${GOOGLE}/v1beta/tunedModels/gemini-2.0-flash-lite:generateContent`, HELLO, "no price"],
    [`${GOOGLE}${MODEL}:batchGenerateContent`, HELLO, "providerTools"],
    [`${GOOGLE}/v1beta/interactions`, HELLO, "does not know"],
  ];
  for (const [url, body, words] of refused) expect((await site.send(url, body)).text).toContain(words);
  expect(site.received).toEqual([]);

  const result = saying({ functionResponse: { name: "f", response: { tools: [{ google_search: {} }], ...LINK } } });
  const body = { ...result, model: "models/dearer", novelty: 1 };
  expect((await site.send(WHOLE, body, { "x-goog-fieldmask": "candidates" })).status).toBe(200);
  expect(site.received[0]!.body).toEqual({ ...result, generationConfig: { maxOutputTokens: 32_000 } });
  expect(site.received[0]!.headers).not.toHaveProperty("x-goog-fieldmask");
});

test("a PDF is counted first, even if it is called an image", async () => {
  await using site = await start();
  const body = { ...saying({ inlineData: { mimeType: "image/png", data: btoa("%PDF-1.7") } }) };
  await site.send(STREAM, { ...body, generationConfig: { maxOutputTokens: 100 } });
  expect(site.received[0]).toMatchObject({
    url: `${MODEL}:countTokens`,
    body: { generateContentRequest: { model: "models/gemini-3.5-flash", ...body } },
  });
  expect(site.ofType("model.reserved")[0].tokens).toBeGreaterThan(11_100);
});
