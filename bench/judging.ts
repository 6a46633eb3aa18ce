// The same small requests from a real sandbox, under a plain rule and under one with a protocol.
import { writeFileSync } from "node:fs";
import type { IncomingMessage, ServerResponse } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { KEYS } from "../test/aws/stand-ins.js";
import { DB, startPostgres } from "../test/support/postgres.js";
import { makeProject } from "../test/support/project.js";
import { PSQL, packPsql } from "../test/support/psql.js";
import { startUpstream } from "../test/support/upstream.js";
import type { Row } from "./measure.js";

const [ROUNDS, REQUESTS] = [7, 200];
const [PLAIN, KUBERNETES, MCP] = ["api.example.com", "cluster.example.com", "mcp.example.com"];
const BUCKET = "shop.s3.eu-west-1.amazonaws.com";
const TOOLS = Array.from({ length: 20 }, (_, index) => ({
  name: `tool_${index}`,
  description: "Does a thing. ".repeat(20),
}));

async function answer(request: IncomingMessage, response: ServerResponse) {
  const { id, method } = JSON.parse((await text(request)) || "{}");
  const list = { tools: TOOLS, ...(request.url?.startsWith("/stale") && { ttlMs: 0 }) };
  const result = method === "tools/list" ? list : { content: [{ type: "text", text: "A small reply." }] };
  response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ jsonrpc: "2.0", id, result }));
}

const EACH = `[1-${REQUESTS}]`;
const posting = (method: string, params: object) => `-d '${JSON.stringify({ jsonrpc: "2.0", id: 1, method, params })}'`;
const CALLING = posting("tools/call", { name: "tool_7" });
const SIGNING = `--aws-sigv4 aws:amz:eu-west-1:s3 -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"`;

function overHttp(work: string, host: string, path: string, flags = "") {
  const commands = [host, PLAIN].map((each) => `curl -fsS ${flags} 'https://${each}/${path}'`);
  return { work: `${work}, judged by its meaning`, beside: "a plain rule", commands };
}

const QUERIES = `yes "select 'A small reply' from pg_am where amname = 'heap';" | head -${REQUESTS}`;
const WORKS = [
  overHttp("A Kubernetes request", KUBERNETES, `api/v1/namespaces/shop/pods/web?n=${EACH}`),
  overHttp("An MCP request", MCP, `mcp?n=${EACH}`, posting("resources/read", { uri: "file:///docs/a.md" })),
  overHttp("An MCP tool call, in a burst", MCP, `mcp?n=${EACH}`, CALLING),
  overHttp("An MCP tool call, with the list of 20 tools before it", MCP, `stale?n=${EACH}`, CALLING),
  overHttp("A read from S3, signed again", BUCKET, `notes/${EACH}`, SIGNING),
  {
    work: "A PostgreSQL query, kept read-only",
    beside: "`access: write`",
    commands: ["postgres", "template1"].map((database) => `${QUERIES} | psql -h ${DB} -d ${database}`),
  },
];
const ALLOW = [
  PLAIN,
  { host: KUBERNETES, protocol: "kubernetes", namespaces: ["shop"] },
  { host: MCP, protocol: "mcp", tools: ["tool_7"], resources: ["file:///docs/*"], paths: ["/mcp", "/stale"] },
  { host: BUCKET, protocol: "aws", buckets: ["shop"] },
  { host: DB, protocol: "postgres", database: "postgres" },
  { host: DB, protocol: "postgres", database: "template1", access: "write" },
];

/** Prints `took MICROSECONDS`, and fails unless each request got the host's answer. */
const timed = (command: string) => `from=$(date +%s%6N)
  answers=$(set +o pipefail; ${command} | grep -o 'A small reply' | wc -l)
  echo took $(($(date +%s%6N) - from)); [ $answers = ${REQUESTS} ]`;

export default async function measure(): Promise<Row[]> {
  const round = WORKS.flatMap(({ commands }) => commands.map(timed));
  // Round 0 warms the caches.
  const run = `set -e; ${PSQL}\nfor _ in $(seq 0 ${ROUNDS}); do\n${round.join("\n")}\ndone; echo new > src/a.txt`;
  await using postgres = await startPostgres();
  await using upstream = await startUpstream(answer);
  const connectTo = { ...upstream.connectTo(PLAIN, KUBERNETES, MCP, BUCKET), ...postgres.connectTo };
  await using project = makeProject({
    env: { KEY_ID: KEYS.accessKeyId, KEY: KEYS.secretAccessKey, DB_PASSWORD: postgres.admin.password },
    files: packPsql(),
    task: { agent: { run }, secrets: ["AWS", "DB_PASSWORD"], network: { allow: ALLOW } },
    config: {
      secrets: {
        AWS: { aws: { accessKeyId: { env: "KEY_ID" }, secretAccessKey: { env: "KEY" } }, hosts: [BUCKET] },
        DB_PASSWORD: { from: { env: "DB_PASSWORD" }, user: postgres.admin.user, hosts: [DB] },
      },
      upstream: { caFile: "ca.pem", connectTo },
    },
  });
  writeFileSync(join(project.folder, "ca.pem"), `${upstream.ca}\n${postgres.ca}`);
  const result = await project.run();
  if (result.reason !== "published") throw new Error(`${result.message}\n${result.log().slice(-2000)}`);
  const times = [...result.log().matchAll(/^took (\d+)$/gm)]
    .map(([, us]) => Number(us) / 1000 / REQUESTS)
    .slice(round.length);
  const column = (wanted: number) => times.filter((_, index) => index % round.length === wanted);
  return WORKS.map(({ work, beside }, index) => ({
    work,
    ours: column(2 * index),
    beside,
    theirs: column(2 * index + 1),
    unit: "ms",
    reach: "under 2 ms more",
  }));
}
