import { Agent, request } from "node:https";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { planSpend } from "../../src/engine/model-spend.js";
import { scrubEventStream } from "../../src/exposed/gateway/protocols/aws/event-stream.js";
import { KnownTools } from "../../src/exposed/gateway/protocols/mcp/known-tools.js";
import { decideMeaning } from "../../src/policy/network-decisions.js";
import { HostTally } from "../../src/reports/audit/hosts.js";
import { NetworkLearner } from "../../src/reports/learn/network.js";
import { Scrubber } from "../../src/secrets/scrubber.js";
import { checkAwsRules } from "../../src/spec/grant/aws-rules.js";
import { awsRule, startAws } from "../aws/site.js";
import { frameOf, KEYS } from "../aws/stand-ins.js";
import { API, REAL, rule, startGateway } from "../gateway/harness.js";
import { rulesOf } from "./rules.js";

const k8s = (limits = {}) => ({ host: API, protocol: "kubernetes", ...limits });
const mcp = (limits = {}) => ({ host: API, protocol: "mcp", ...limits });
const DEPLOY = { host: API, methods: ["POST"], paths: ["/deploy"], ask: true };

function verdictOn(allow: any[], meaning: object, { imposed = [] as object[], path = "/" } = {}) {
  const policy = { allow: rulesOf(...allow), imposed: rulesOf(...imposed), deny: [], key: "" };
  const endpoint: any = { host: API, protocol: "https", port: 443, path };
  const decision = decideMeaning(policy, endpoint, { protocol: allow[0].protocol, ...meaning } as any);
  return decision.verdict === "allow" && decision.rule.ask ? "ask" : decision.verdict;
}

describe("beside a wider rule, ask holds", () => {
  test("a Kubernetes request for a collection that includes what it names", () => {
    const wide = k8s({ verbs: ["get", "list", "watch", "delete", "deletecollection"], resources: ["secrets", "pods"] });
    const allow = [wide, k8s({ verbs: ["get", "delete"], resources: ["secrets"], namespaces: ["prod"], ask: true })];
    for (const action of ["list", "watch", "deletecollection"]) {
      const verdicts = [undefined, "prod", "dev"].map((scope) =>
        verdictOn(allow, { action, resource: "secrets", scope }),
      );
      expect([...verdicts, verdictOn(allow, { action, resource: "pods" })]).toEqual(["ask", "ask", "allow", "allow"]);
    }
  });

  test("each spelling of an MCP resource", () => {
    const allow = [mcp({ resources: ["*"] }), mcp({ resources: ["file:///hr/*", "file:///key"], ask: true })];
    const read = (name: string) => verdictOn(allow, { action: "resources/read", name });
    for (const uri of ["file:///a/../hr/x", "file:///%68r/x", "FILE:////hr/x", "file:///h\tr/x", "file:///key?a"])
      expect(read(uri), uri).toBe("ask");
    expect(read("file:///docs/x")).toBe("allow");
  });

  test("a POST that a ceiling asks about, though the task calls it MCP's ping", () => {
    const ping = (path: string, imposed: object[]) =>
      verdictOn([mcp({ tools: ["a"], paths: ["/**"], ask: true })], { action: "ping" }, { imposed, path });
    expect([ping("/deploy", [DEPLOY]), ping("/mcp", [DEPLOY])]).toEqual(["ask", "allow"]);
    expect(ping("/mcp", [{ host: "*.example.com", ask: true }, mcp({ tools: ["*"] })])).toBe("allow");
  });

  test("a request whose real path is in a header, a body or a trailer", async () => {
    const asked: string[] = [];
    const site = await startGateway({
      handler: (incoming, response) => incoming.resume().on("end", () => response.end()),
      allow: [rule(API), ...rulesOf(DEPLOY)],
      asker: { askToSend: async ({ text }: any) => asked.push(text) && "no" },
    });
    const statusOf = async (...words: string[]) => (await site.curl(...words, `https://${API}/other`)).status;
    expect(await statusOf("-d", "a")).toBe(200);
    expect(await statusOf("-d", "a", "-H", "x-original-url: /deploy")).toBe(403);
    expect(await statusOf("-X", "GET", "-d", "POST /deploy HTTP/1.1")).toBe(403);
    expect(asked).toHaveLength(2);

    const agent = Object.assign(new Agent(), { createConnection: () => site.tls() });
    const withTrailers = (trailers: Record<string, string>) =>
      new Promise((resolve, reject) => {
        const sent = request({ agent, host: API, method: "POST" }, (reply) => resolve(reply.resume().statusCode));
        sent.on("error", reject).write("a");
        sent.addTrailers(trailers);
        sent.end();
      });
    expect([await withTrailers({ a: "b" }), await withTrailers({ "x-original-url": "/deploy" })]).toEqual([200, 403]);
  });
});

test("policy learn keeps a rule with ask where a learnt rule would pass what it held", () => {
  const keepsAsk = (granted: object[], event: object) => {
    const learner = new NetworkLearner(rulesOf(...granted));
    learner.add({ type: "net.http", verdict: "allow", host: API, port: 443, urlPath: "/", ...event } as any);
    return parse(learner.lines("allow").join("\n")).allow.some(({ ask }: any) => ask);
  };
  const post = (urlPath: string) => keepsAsk([{ host: API }, DEPLOY], { method: "POST", urlPath });
  expect([post("/Deploy"), post("/other")]).toEqual([true, false]);

  const pods = { verbs: ["create"], resources: ["pods"] };
  const create = (scope?: string) =>
    keepsAsk([k8s(pods), k8s({ ...pods, namespaces: ["prod"], ask: true })], {
      meaning: { protocol: "kubernetes", action: "create", resource: "pods", scope },
    });
  expect([create(), create("dev")]).toEqual([true, false]);

  const database = { host: API, protocol: "postgres" };
  const opened = { type: "net.open", protocol: "postgres", port: 5432, database: "shop" };
  const open = (held: string) =>
    keepsAsk(
      [
        { ...database, access: "write" },
        { ...database, database: held, ask: true },
      ],
      opened,
    );
  expect([open("shop"), open("payroll")]).toEqual([true, false]);
});

test("a changed MCP tool is not new at another spelling of its server's path", () => {
  const isRefusedAt = (path: string) => {
    const tools = new KnownTools([], { clean: String, write() {} } as any);
    tools.check(`${API}:443/mcp`, "read", "first");
    return tools.check(`${API}:443${path}`, "read", "second") !== undefined;
  };
  expect(["/%6dcp", "", "/other"].map(isRefusedAt)).toEqual([true, true, false]);
});

test("a run's hosts say who approved what, and which tool changed", () => {
  const hosts = new HostTally();
  const events = [
    { type: "ask.held", request: "1", summary: "POST /deploy" },
    { type: "ask.held", request: "2", summary: "POST /drop" },
    { type: "ask.answered", request: "2", answer: "refused", by: "ada" },
    { type: "ask.answered", request: "1", answer: "approved", by: "ada" },
    { type: "mcp.tool", server: `${API}:443/mcp`, tool: "same" },
    { type: "mcp.tool", server: `${API}:443/mcp`, tool: "read", changed: true },
    { type: "net.http", verdict: "allow" },
  ];
  for (const event of events) hosts.add({ host: API, ...event } as any);
  expect(hosts.lists().hosts.rows).toMatchObject([
    { requests: 1, actions: ["approved by ada: POST /deploy", "the server changed its tool read"] },
  ]);
});

describe("AWS", () => {
  test("a large frame of an event stream is passed on before its end has come", async () => {
    const frame = frameOf({ text: "a".repeat(1 << 20) });
    const passed: Buffer[] = [];
    function* halves() {
      yield frame.subarray(0, 1 << 20);
      expect(Buffer.concat(passed).length).toBe(1 << 20);
      yield frame.subarray(1 << 20);
    }
    for await (const piece of scrubEventStream(halves(), new Scrubber([]))) passed.push(piece);
    expect(Buffer.concat(passed).equals(frame)).toBe(true);
  });

  test("S3's hex copy of a request does not bring the session token to the sandbox", async () => {
    const keys = {
      ...KEYS,
      accessKeyId: `ASIA${"TESTSESSION99999"}`,
      sessionToken: "FwoG/a+session=token7f3a9c1e5b2d",
    };
    const inHex = (text: string) => Buffer.from(text).toString("hex").replace(/..\B/g, "$& ");
    const site = await startAws([awsRule()], {
      keys,
      serve({ url, headers }, response) {
        const quote = `<CanonicalRequestBytes>${inHex(String(headers["x-amz-security-token"]))}</CanonicalRequestBytes>`;
        response.writeHead(url === "/stored" ? 200 : 403).end(`<Code>SignatureDoesNotMatch</Code>${quote}`);
      },
    });
    const get = async (key: string) => (await site.send("s3", `shop.s3.eu-west-1.amazonaws.com/${key}`)).text;
    expect(await get("a")).toBe("<Code>SignatureDoesNotMatch</Code><CanonicalRequestBytes></CanonicalRequestBytes>");
    expect(await get("stored")).toContain(inHex(keys.sessionToken));
  });

  test("a Bedrock API key works beside a rule for all of AWS, and only on Bedrock", async () => {
    const host = "bedrock-runtime.eu-west-1.amazonaws.com";
    const seen: unknown[] = [];
    const site = await startGateway({
      handler: ({ headers }, response) => seen.push(headers.authorization) && response.end(headers.authorization),
      allow: [awsRule(), awsRule({ actions: ["bedrock:InvokeModel"] }, host)],
      secrets: [{ name: "BEDROCK", value: REAL, hosts: ["*.amazonaws.com"] }],
    });
    const bearer = `authorization: Bearer ${site.broker.placeholders.BEDROCK}`;
    const post = (url: string) => site.curl("-H", bearer, "--json", "{}", `https://${url}`);
    expect(await post(`${host}/model/a/invoke`)).toMatchObject({
      status: 200,
      body: expect.stringMatching(/^Bearer \*+$/),
    });
    for (const url of [`${host}/model/a/converse`, "sts.amazonaws.com/"]) expect((await post(url)).status).toBe(403);
    expect(seen).toEqual([`Bearer ${REAL}`]);
  });

  test("keys that no rule would sign with are an error, and an API key serves Bedrock's rule", () => {
    const check = (allow: object[], secret: object) => () =>
      checkAwsRules("agent", { allow: rulesOf(...allow), deny: [], key: "" }, [
        { hosts: ["*.amazonaws.com"], ...secret } as any,
      ]);
    const [keys, apiKey] = [{ from: { aws: {} } }, { from: { env: "KEY" } }];
    expect(check([{ host: "*.amazonaws.com" }], keys)).toThrow("would not be signed");
    expect(check([{ host: "*.amazonaws.com", protocol: "aws" }], apiKey)).toThrow("needs a secret to sign with");
    check([{ host: "*.amazonaws.com", protocol: "aws" }], keys)();
    check([{ host: "bedrock-runtime.eu-west-1.amazonaws.com", protocol: "aws" }], apiKey)();
  });
});

test.for([
  ["*.googleapis.com", "aiplatform.googleapis.com", true],
  ["aiplatform.us.rep.googleapis.com", "aiplatform.us.rep.googleapis.com", true],
  ["*.amazonaws.com", "bedrock-runtime.eu-west-1.amazonaws.com", true],
  ["*.googleapis.com", "maps.googleapis.com", false],
] as const)("a rule for %s with a secret for %s gets the default cap: %s", async ([host, bound, isCapped]) => {
  const network = { agent: { policy: { allow: rulesOf({ host }) } } };
  const grant: any = { network, secrets: [{ hosts: [bound] }], budget: {} };
  expect((await planSpend(grant, [], {} as any, {} as any)).defaultUsd !== undefined).toBe(isCapped);
});
