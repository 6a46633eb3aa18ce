import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startCollector } from "../support/collector.js";
import { startModelServer } from "../support/model-server.js";
import { FULL, finished, makeProject } from "../support/project.js";
import { startUpstream } from "../support/upstream.js";

const POLL = { timeout: 120_000 };
const journalOf = ({ dir }: { dir: string }) => readFileSync(join(dir, "journal.jsonl"), "utf8").trim().split("\n");

test("events and spans reach the collector while the run goes on, with OpenTelemetry's names for a model call", async () => {
  const key = "sk-telemetry-51c7e0a9d3";
  await using collector = await startCollector();
  await using models = await startModelServer(key, [{ say: "Done" }]);
  // The agent goes on only once the collector has its model call.
  await using barrier = await startUpstream(async (_, response) => {
    await expect.poll(() => collector.traces.some(({ kind }) => kind === 3), POLL).toBe(true);
    response.end();
  });
  const call = JSON.stringify({
    model: "claude-sonnet-4-5",
    max_tokens: 500,
    messages: [{ role: "user", content: "Hi" }],
  });
  const ask = `curl -sf -H "x-api-key: $KEY" -H content-type:application/json -d '${call}' https://api.anthropic.com/v1/messages`;
  await using project = makeProject({
    task: {
      name: "fix",
      agent: { run: `${ask}; curl -s https://denied.test; curl -sf https://barrier.test; echo new > src/a.txt` },
      secrets: ["KEY"],
      network: { allow: ["api.anthropic.com", "barrier.test"] },
      publish: { approval: "required" },
    },
    env: { KEY: key, OTLP_TOKEN: "Bearer of-the-collector", OTEL_EXPORTER_OTLP_HEADERS: "authorization=another's" },
  });
  writeFileSync(join(project.folder, "ca.pem"), models.ca + barrier.ca);
  project.configure({
    secrets: { KEY: { from: { env: "KEY" }, hosts: ["api.anthropic.com"], header: "x-api-key" } },
    upstream: {
      connectTo: { ...models.connectTo("api.anthropic.com"), ...barrier.connectTo("barrier.test") },
      caFile: "ca.pem",
    },
    telemetry: { otlp: { endpoint: collector.endpoint, headers: { authorization: { env: "OTLP_TOKEN" } } } },
  });
  const run = await project.run();
  expect(run.reason).toBe("approval_required");
  expect(await project.json("reject", run.id)).toMatchObject({ reason: "rejected" });
  // On a busy machine, a run's end may not have waited for its last request.
  expect(await project.json("gc")).toMatchObject({ warnings: [] });

  expect(new Set(collector.linesOf(run.id))).toEqual(new Set(journalOf(run)));
  expect([...collector.authorizations]).toEqual(["Bearer of-the-collector"]);
  expect(JSON.stringify([collector.logs, collector.traces])).not.toContain(key);
  expect(
    collector.logs.find(({ severity, name }) => severity === "WARN" && name.startsWith("mayfly.net.")),
  ).toMatchObject({
    attributes: { "server.address": "denied.test", "mayfly.verdict": "deny", "mayfly.run.name": "fix" },
  });
  const named = (name: string) => collector.traces.find((span) => span.name === name);
  expect(named("chat claude-sonnet-4-5")).toMatchObject({
    parent: named("invoke_agent command").id,
    attributes: {
      "gen_ai.operation.name": "chat",
      "gen_ai.provider.name": "anthropic",
      "gen_ai.request.model": "claude-sonnet-4-5",
      "gen_ai.usage.input_tokens": 5000,
      "gen_ai.usage.cache_read.input_tokens": 4000,
      "gen_ai.usage.output_tokens": 100,
      "mayfly.cost.usd": run.spend.usd,
    },
  });
  const roots = new Map(collector.traces.filter(({ parent }) => !parent).map((span) => [span.id, span]));
  expect([...roots.values()].map(({ attributes }) => attributes["mayfly.run.reason"]).sort()).toEqual([
    "approval_required",
    "rejected",
  ]);
  expect(roots.has(named("invoke_agent command").parent)).toBe(true);
  expect(new Set([...collector.logs, ...collector.traces].map(({ trace }) => trace)).size).toBe(1);
  expect(readdirSync(join(project.home, "telemetry"))).toEqual([]);
});

test.for(FULL ? (["never", 503, 401] as const) : (["never"] as const))(
  "a run ends without its collector (%s), which later gets all of it, even if the run's folder is gone",
  async (answer) => {
    await using collector = await startCollector();
    collector.answer = answer;
    await using project = makeProject({ config: { telemetry: { otlp: { endpoint: collector.endpoint } } } });
    const run = await project.run();
    expect(run).toMatchObject({ exitCode: 0, reason: "published" });
    expect(run.warnings.join()).toContain(`has reached the collector at ${collector.endpoint}`);
    if (answer === 401) expect((await project.json("gc")).warnings.join()).toContain("status 401");
    const journal = journalOf(run);
    rmSync(run.dir, { recursive: true });

    collector.answer = 200;
    const other = join(project.folder, "other.yaml");
    writeFileSync(other, readFileSync(project.config));
    expect((await project.json("gc", "--config", other)).warnings.join()).toContain("another config's collector");
    expect(collector.logs).toEqual([]);
    expect(await project.json("gc")).toMatchObject({ warnings: [] });
    expect(collector.linesOf(run.id)).toEqual(journal);
    expect(collector.traces.map(({ name }) => name)).toContain("invoke_workflow task");
  },
);

test.runIf(FULL)("what a killed controller recorded is sent once gc has closed its run", async () => {
  await using collector = await startCollector();
  const config = { telemetry: { otlp: { endpoint: collector.endpoint } } };
  await using project = makeProject({ config, task: { agent: { run: "sleep 600" } } });
  const started = project.launch(["run", "--json"]);
  await expect.poll(() => collector.logs.some(({ name }) => name === "mayfly.process.exec"), POLL).toBe(true);
  started.child.kill("SIGKILL");
  await started.ended;
  await project.json("gc");
  const run = await finished(project.launch(["show", "last", "--json"]));
  expect(new Set(collector.linesOf(run.id))).toEqual(new Set(journalOf(run)));
  const errors = collector.traces.map(({ name, attributes }) => `${name}: ${attributes["error.type"]}`);
  expect(errors).toEqual(
    expect.arrayContaining(["invoke_agent command: interrupted", "invoke_workflow task: controller_lost"]),
  );
});

test.runIf(FULL)("a collector's certificate must be trusted, which upstream.caFile can see to", async () => {
  await using collector = await startUpstream((request, response) => request.resume().on("end", () => response.end()));
  const telemetry = { otlp: { endpoint: `https://localhost:${collector.port}/otlp/`, signals: ["logs"] } };
  await using project = makeProject({ config: { telemetry }, env: { NODE_TLS_REJECT_UNAUTHORIZED: "0" } });
  await project.mayfly("exec", "--provisioner", "runc", "--", "true");
  expect((await project.json("gc")).warnings.join()).toMatch(/certificate/);
  expect(collector.requests).toEqual([]);
  writeFileSync(join(project.folder, "ca.pem"), collector.ca);
  project.configure({ telemetry, upstream: { caFile: "ca.pem" } });
  expect(await project.json("gc")).toMatchObject({ warnings: [] });
  expect(new Set(collector.requests.map(({ url }) => url))).toEqual(new Set(["/otlp/v1/logs"]));
});
