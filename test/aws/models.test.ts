import { describe, expect, test } from "vitest";
import { meterRun } from "../../src/engine/spend.js";
import { createMeter } from "../../src/exposed/gateway/models/meter.js";
import { FrameCutter } from "../../src/exposed/gateway/protocols/aws/event-stream.js";
import { rule } from "../gateway/harness.js";
import { awsRule, startAws } from "./site.js";
import { hostOf, makeAws, makeClaude } from "./stand-ins.js";

const BEDROCK = "bedrock-runtime.eu-west-1.amazonaws.com";
const VERTEX = "europe-west1-aiplatform.googleapis.com";
const onBedrock = (model: string, action: string) => `${BEDROCK}/model/${encodeURIComponent(model)}/${action}`;
const onVertex = (action: string) =>
  `${VERTEX}/v1/projects/shop/locations/europe-west1/publishers/anthropic/models/claude-haiku-4-5@20251001:${action}`;
const HAIKU = "eu.anthropic.claude-haiku-4-5-20251001-v1:0";
const [bedrock, vertex] = [
  { anthropic_version: "bedrock-2023-05-31", anthropic_beta: ["a-beta"] },
  { anthropic_version: "vertex-2023-10-16" },
];
const WAYS: [string, string, any][] = [
  ["Bedrock", onBedrock(HAIKU, "invoke"), bedrock],
  ["Bedrock's stream", onBedrock(HAIKU, "invoke-with-response-stream"), bedrock],
  ["Vertex", onVertex("rawPredict"), vertex],
  ["Vertex's stream", onVertex("streamRawPredict"), { ...vertex, stream: true }],
];

async function startClouds(usd: number, claude = makeClaude(), isUsdDefault = false, modelHosts = [BEDROCK]) {
  const [spent, stops]: any[][] = [[], []];
  const record = (event: any) => event.type === "model.usage" && spent!.push(event);
  const run: any = {
    facts: { spend: { tokens: 0, usd: 0 } },
    stop: (reason: any) => stops!.push(reason),
    warn() {},
    record,
  };
  const meter = meterRun(
    run,
    { usd },
    { config: undefined, modelHosts: modelHosts as any, providerTools: [], isUsdDefault },
  );
  const aws = makeAws(claude.serve);
  const site = await startAws([awsRule({ services: ["bedrock", "s3"], access: "write" }), rule(VERTEX)], {
    intercept: createMeter(meter({ phase: "agent" }).options),
    handler: async (request: any, response: any) =>
      hostOf(request) === VERTEX
        ? claude.serve(request, response, Buffer.concat(await request.toArray()))
        : aws.handler(request, response),
  });
  const call = (url: string, more: object, headers = {}) => {
    const body = JSON.stringify({ max_tokens: 2000, messages: [{ role: "user", content: "Hello" }], ...more });
    return site.send("bedrock", url, { body, headers: { authorization: `Bearer ${site.keyId}`, ...headers } });
  };
  return { ...site, aws, claude, call, spent: spent!, stops: stops! };
}

describe.for(WAYS)("Claude on %s", ([, url, fields]) => {
  test("is charged at the region's price, whatever model the body names", async () => {
    const site = await startClouds(1);
    expect(await site.call(url, { ...fields, model: "claude-3-haiku-20240307" })).toMatchObject({ status: 200 });
    await expect.poll(() => site.spent).toMatchObject([{ tokens: 1100, usd: 0.00165, estimated: false }]);
    expect(site.claude.calls).toMatchObject([fields]);
  });

  test("cannot be made to pass the cap by calls at once", async () => {
    const site = await startClouds(0.1, makeClaude(undefined, Infinity));
    const content = "word ".repeat(300);
    const replies = await Promise.all(
      Array.from({ length: 8 }, () =>
        site.call(url, { ...fields, max_tokens: 8000, messages: [{ role: "user", content }] }),
      ),
    );
    const billed = site.claude.calls.reduce((sum, call) => sum + (1000 * 1.1 + call.max_tokens * 5.5) / 1e6, 0);
    expect(billed).toBeGreaterThan(0.05);
    expect(billed).toBeLessThanOrEqual(0.1);
    expect(replies.map(({ status }) => status)).toContain(400);
    expect(site.stops).not.toEqual([]);
  });

  test("has a PDF counted first, and no hosted tool or dearer tier", async () => {
    const site = await startClouds(0.1);
    const messages = [{ role: "user", content: [{ type: "document", source: { type: "base64", data: "JVBERi0=" } }] }];
    expect(
      (await site.call(url, { ...fields, tools: [{ type: "web_search_20250305", name: "web_search" }] })).text,
    ).toMatch(/search the web/);
    expect((await site.call(url, fields, { "x-amzn-bedrock-service-tier": "priority" })).text).toMatch(
      /what this model call costs/,
    );
    expect(await site.call(url, { ...fields, messages })).toMatchObject({ status: 200 });
    expect([site.claude.counted, site.claude.calls]).toMatchObject([[{ messages }], [{ messages }]]);
  });
});

test("Bedrock's frames reach the client whole, and a failure in one costs only the input", async () => {
  const site = await startClouds(
    1,
    makeClaude(() => ({ type: "error", error: { message: "Overloaded" } })),
  );
  const { bytes } = await site.call(WAYS[1]![1], bedrock);
  expect([...new FrameCutter().push(bytes)]).toHaveLength(2);
  await expect.poll(() => site.spent).toMatchObject([{ tokens: 1001 }]);
});

test("on a preset's host, even the default cap refuses a model that cannot be metered", async () => {
  const site = await startClouds(25, makeClaude(), true);
  for (const url of [
    onBedrock("amazon.nova-pro-v1:0", "invoke"),
    onBedrock(HAIKU, "converse"),
    `${onBedrock(HAIKU, "invoke")}/`,
  ])
    expect((await site.call(url, bedrock)).text).toMatch(/cannot be bounded/);
  expect(await site.call(onBedrock(HAIKU, "invoke"), bedrock)).toMatchObject({ status: 200 });
});

test("on any host, the default cap refuses a generation that cannot be metered, and lets embeddings go", async () => {
  const claude = { ...makeClaude(), serve: (_: unknown, response: any) => response.end("{}") };
  const site = await startClouds(25, claude, true, []);
  const mistral = onVertex("rawPredict").replace("anthropic", "mistralai");
  for (const url of [
    onBedrock(HAIKU, "converse"),
    onBedrock(HAIKU, "converse-stream"),
    onBedrock("amazon.nova-pro-v1:0", "invoke"),
    `${BEDROCK}/async-invoke`,
    mistral,
    mistral.replace("rawP", "raw%50"),
  ])
    expect((await site.call(url, {})).text, url).toMatch(/cannot be bounded.*set budget.usd to false/s);
  expect(site.upstream.requests).toEqual([]);
  const embeddings = [onBedrock("amazon.titan-embed-text-v2:0", "invoke"), onBedrock("cohere.embed-v4:0", "invoke")];
  for (const url of [...embeddings, onVertex("predict")]) expect((await site.call(url, {})).status, url).toBe(200);
  const uncapped = await startClouds(undefined as any, claude, false, []);
  expect((await uncapped.call(onBedrock(HAIKU, "converse"), {})).status).toBe(200);
});

test("an object whose key looks like a model's endpoint is stored as it is", async () => {
  const site = await startClouds(1);
  const body = '{ "model": "claude-haiku-4-5", "messages": [] }';
  await site.send("s3", "shop.s3.eu-west-1.amazonaws.com/v1/messages", { method: "PUT", body });
  expect(site.aws.served.map((each) => each.body.toString())).toEqual([body]);
  expect(site.spent).toEqual([]);
});
