// The same small requests from a real sandbox, under a plain rule and under one with a protocol.
import type { IncomingMessage, ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { makeServedProject } from "../test/support/served-project.js";
import type { Row } from "./measure.js";

const [ROUNDS, REQUESTS] = [7, 200];
const [PLAIN, KUBERNETES, MCP] = ["api.example.com", "other.example.com", "unlisted.example.com"];
const TOOLS = Array.from({ length: 20 }, (_, index) => ({
  name: `tool_${index}`,
  description: "Does a thing. ".repeat(20),
}));

async function answer(request: IncomingMessage, response: ServerResponse) {
  const { id, method } = JSON.parse((await text(request)) || "{}");
  const result = method === "tools/list" ? { tools: TOOLS } : { content: [{ type: "text", text: "A small reply." }] };
  response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ jsonrpc: "2.0", id, result }));
}

const posting = (method: string, params: object) => `-d '${JSON.stringify({ jsonrpc: "2.0", id: 1, method, params })}'`;
const WORKS = [
  { work: "A Kubernetes request", host: KUBERNETES, path: "api/v1/namespaces/shop/pods/web", flags: "" },
  { work: "An MCP request", host: MCP, path: "mcp", flags: posting("resources/read", { uri: "file:///docs/a.md" }) },
  {
    work: "An MCP tool call, with the list of 20 tools before it",
    host: MCP,
    path: "mcp",
    flags: posting("tools/call", { name: "tool_7" }),
  },
];

/** Prints `took MICROSECONDS`, and fails unless each request got the host's answer. */
const timed = (host: string, path: string, flags: string) => `from=$(date +%s%6N)
  answers=$(curl -fsS ${flags} 'https://${host}/${path}?n=[1-${REQUESTS}]' | grep -o 'A small reply' | wc -l)
  echo took $(($(date +%s%6N) - from)); [ $answers = ${REQUESTS} ]`;

export default async function measure(): Promise<Row[]> {
  const round = WORKS.flatMap(({ host, path, flags }) => [timed(host, path, flags), timed(PLAIN, path, flags)]);
  const allow = [
    PLAIN,
    { host: KUBERNETES, protocol: "kubernetes", namespaces: ["shop"] },
    { host: MCP, protocol: "mcp", tools: ["tool_7"], resources: ["file:///docs/*"] },
  ];
  // Round 0 warms the caches.
  const run = `set -e; for _ in $(seq 0 ${ROUNDS}); do\n${round.join("\n")}\ndone; echo new > src/a.txt`;
  await using project = await makeServedProject({ handler: answer, task: { agent: { run }, network: { allow } } });
  const result = await project.run();
  if (result.reason !== "published") throw new Error(result.printed);
  const times = [...result.log().matchAll(/^took (\d+)$/gm)]
    .map(([, us]) => Number(us) / 1000 / REQUESTS)
    .slice(round.length);
  const column = (wanted: number) => times.filter((_, index) => index % round.length === wanted);
  return WORKS.map(({ work }, index) => ({
    work: `${work}, judged by its meaning`,
    ours: column(2 * index),
    beside: "a plain rule",
    theirs: column(2 * index + 1),
    unit: "ms",
    reach: "under 2 ms more",
  }));
}
