// Rules with a protocol, through the built command and a real sandbox.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { filesHolding, taskYaml } from "../support/project.js";
import { makeServedProject, REAL_KEY } from "../support/served-project.js";
import { makeTracker } from "./mcp-servers.js";

const [MCP, K8S] = ["api.example.com", "other.example.com"];

const AGENT = `call() {
  curl -sS https://${MCP}/mcp -H "authorization: Bearer $API_KEY" -H 'accept: application/json, text/event-stream' \\
    -d '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"'$1'","arguments":{"id":7}}}'; echo
}
call read_issue; call delete_issue
for path in pods pods/a pods/b pods/b pods/a/log secrets; do curl -sS https://${K8S}/api/v1/namespaces/shop/$path; echo; done
cat $KUBECONFIG; env; date +%N >> src/a.txt`;

test("a run holds a tool to its first definition across attempts, and is reported in each protocol's words", async () => {
  const tracker = makeTracker("2026-07-28");
  const allow = [
    { host: MCP, protocol: "mcp", tools: ["read_*"] },
    { host: K8S, protocol: "kubernetes", namespaces: ["shop", "bank"] },
  ];
  await using project = await makeServedProject({
    handler(request, response) {
      if (request.url === "/mcp") return tracker.handler(request, response);
      tracker.redefine("Something else.");
      return response.end("{}");
    },
    task: {
      agent: { run: AGENT },
      gate: "test $(wc -l < src/a.txt) = 3",
      secrets: ["API_KEY"],
      network: { allow },
      budget: { attempts: 2 },
    },
  });
  const run = await project.run();
  expect(run, run.printed).toMatchObject({ reason: "published", attempt: 2 });
  expect(tracker.done).toEqual(["read_issue 7"]);
  expect(run.log()).toContain("the server changed the definition of read_issue");
  expect(run.log()).toContain(`"current-context":"${K8S}"`);
  expect(filesHolding(run.dir, REAL_KEY)).toEqual([]);

  const report = join(project.folder, "report.html");
  const [audit, learnt] = await Promise.all([
    project.mayfly("audit", "last"),
    project.json("policy", "learn", "last"),
    project.mayfly("report", "last", "--output", report),
  ]);
  for (const words of [
    "called read_issue",
    "read 2 pods in shop (6 requests)",
    "read the log of pods/a in shop",
    `list secrets in shop on ${K8S}`,
  ]) {
    expect(audit.stdout).toContain(words);
    expect(readFileSync(report, "utf8")).toContain(words);
  }
  const inShop = { host: K8S, protocol: "kubernetes", namespaces: ["shop"] };
  expect(parse(learnt.yaml).network.allow).toEqual([
    { host: MCP, protocol: "mcp", tools: ["read_issue"] },
    { ...inShop, verbs: ["list"], resources: ["pods"] },
    { ...inShop, verbs: ["get"], resources: ["pods", "pods/log"] },
  ]);

  writeFileSync(join(project.repo.root, "mayfly.yaml"), taskYaml({ network: learnt.policy.network }));
  const why = async (request: string) =>
    (await project.json("policy", "why", K8S, "--request", request)).answers[0].verdict;
  expect(await Promise.all([why("get pods a in shop"), why("get pods a in bank")])).toEqual(["allow", "deny"]);
});
