import { gunzipSync } from "node:zlib";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { MAX_ENTRY_BYTES } from "../../src/fleet/limits.js";
import { startGitHub } from "../forges/github-stand-in.js";
import { startCollector } from "../support/collector.js";
import {
  HAS_FLEET,
  holdingTask,
  startFleet,
  startLink,
  type TestFleet,
  type TestWorker,
  until,
} from "../support/fleet.js";
import { FULL, finished, processesNaming } from "../support/project.js";

const CALL = { model: "claude-sonnet-4-5", max_tokens: 3000, messages: [{ role: "user", content: "Hello" }] };
const COMMIT = "[ -e src/early.txt ] || { echo early > src/early.txt; git add -A; git commit -qm Early; git push -q; }";

// Each has a queue of its own, and mostly waits.
describe.skipIf(!HAS_FLEET).concurrent("a run moves to another worker", () => {
  let fleet: TestFleet;
  let sender: ReturnType<TestFleet["machine"]>;
  beforeAll(async () => {
    fleet = await startFleet();
    sender = fleet.machine({ fleet: { takeoverAfter: "12s" } });
  });
  afterAll(() => fleet?.[Symbol.asyncDispose]());

  const entriesOf = (id: string) => fleet.store.list(`runs/${id}/`);
  const idAt = async (worker: TestWorker) => {
    let said = "";
    worker.child.stderr!.on("data", (text) => (said += text));
    return (await until(() => /Run (\w+): taken/.exec(said)))[1]!;
  };

  test("when its own is killed, with its commits and what it spent in its last moment", async () => {
    const doomed = await fleet.startWorker("killed");
    fleet.hooks.onHeld = (path) => path === "/v1/messages" && doomed.child.kill("SIGKILL");
    const call = `curl -s -H "x-api-key: $MODEL_KEY" -H content-type:application/json -d '${JSON.stringify(CALL)}' https://api.anthropic.com/v1/messages`;
    const started = sender.submit(
      {
        agent: { run: `if [ -e src/early.txt ]; then echo new > src/a.txt; else ${COMMIT}; ${call}; fi` },
        secrets: ["MODEL_KEY"],
        network: { allow: ["api.anthropic.com"] },
        gate: "test -e src/early.txt",
        budget: { tokens: 100_000 },
      },
      "--queue",
      "killed",
    );
    await doomed.ended;
    const heir = await fleet.startWorker("killed");
    const run = await finished(started);
    expect(run).toMatchObject({ reason: "published", resumes: 1, diff: { files: 2 } });
    const [reserved] = run.events("model.reserved");
    expect(run.events("model.usage")).toEqual([]);
    expect(reserved.tokens).toBeGreaterThan(3000);
    expect(run).toMatchObject({ spend: { tokens: reserved.tokens }, budgets: { tokens: { used: reserved.tokens } } });
    expect(run.warnings.join()).toContain(`:${doomed.pid} fell silent`);
    expect(await sender.json("verify", run.id)).toMatchObject({ ok: true });
    expect(processesNaming(run.id)).toEqual([]);
    await heir.stop();
  });

  test.runIf(FULL)("unless its log has been cut back meanwhile", async () => {
    const doomed = await fleet.startWorker("cut");
    const taken = idAt(doomed);
    const started = sender.submit(holdingTask("/cut"), "--queue", "cut");
    const id = await taken;
    await fleet.arrival("/cut");
    const describeWorkflow = () => fleet.temporalSays("workflow", "describe", "-w", `mayfly-${id}`);
    await expect.poll(describeWorkflow, { timeout: 30_000, interval: 1000 }).toMatch(/"seq":\s*(?!1\b)\d/);
    doomed.child.kill("SIGKILL");
    await doomed.ended;
    for (const name of (await entriesOf(id)).slice(1)) await fleet.store.remove(`runs/${id}/${name}`);
    const heir = await fleet.startWorker("cut");
    expect((await finished(started)).error).toMatchObject({ code: "record_changed" });
    expect(await entriesOf(id)).toHaveLength(1);
    await heir.stop();
  });

  test.runIf(FULL)("and the collector gets all of its record", async () => {
    await using collector = await startCollector();
    const config = { telemetry: { otlp: { endpoint: collector.endpoint } } };
    const doomed = await fleet.startWorker("watched", config);
    const started = sender.submit(holdingTask("/watched"), "--queue", "watched");
    await fleet.arrival("/watched");
    await until(() => collector.logs.length > 0);
    doomed.child.kill("SIGKILL");
    const heir = await fleet.startWorker("watched", config);
    (await fleet.arrival("/watched")).end();
    const run = await finished(started);
    expect(run.reason).toBe("published");
    await until(() => run.events().every((event: object) => collector.linesOf(run.id).includes(JSON.stringify(event))));
    await heir.stop();
  });

  test.runIf(FULL)("with the work that its agent had neither committed nor pushed", async () => {
    const doomed = await fleet.startWorker("saved");
    const run = "[ -e src/early.txt ] || { echo early >src/early.txt; sleep 600; }";
    const taken = idAt(doomed);
    const started = sender.submit({ agent: { run } }, "--queue", "saved");
    const id = await taken;
    await expect
      .poll(async () => (await sender.json("diff", id)).diff, { timeout: 200_000, interval: 2000 })
      .toContain("+early");
    doomed.child.kill("SIGKILL");
    const heir = await fleet.startWorker("saved");
    expect(await finished(started)).toMatchObject({ reason: "published", resumes: 1, diff: { files: 1 } });
    await heir.stop();
  });

  test.runIf(FULL)(
    "and one that was frozen between its last check and its push can neither write nor publish",
    async () => {
      const frozen = await fleet.startWorker("frozen");
      const url = await fleet.gitea.addRepository("frozen", { "src/a.txt": "old\n" });
      const isPush = (path: string) => path === "/acme/frozen.git/git-receive-pack";
      let hasFrozen = false;
      // Its git has a good token, and is about to hear that the branch is free.
      fleet.gitea.faults.loseReply = ({ url, headers }) => {
        if (hasFrozen || !headers.authorization || url !== "/acme/frozen.git/info/refs?service=git-receive-pack")
          return false;
        frozen.freeze();
        hasFrozen = true;
        return false;
      };
      const started = sender.launch("run", sender.writeTask({}), "--json", "--repo", url, "--queue", "frozen");
      const id = await idAt(frozen);
      await until(() => hasFrozen);
      const { token } = fleet.gitea.minted.findLast(({ name }) => name.includes(id) && name.endsWith("push"))!;
      expect(await fleet.gitea.accepts(token)).toBe(true);

      // Killed, so that the heir publishes nothing, and any branch would be the frozen worker's.
      await fleet.store.put(`stops/${id}`, "");
      const heir = await fleet.startWorker("frozen");
      expect(await finished(started)).toMatchObject({ state: "blocked", branch: null });
      expect(await fleet.gitea.accepts(token)).toBe(false);
      const entries = await entriesOf(id);
      frozen.thaw();
      await frozen.sees(`Another worker has taken run ${id} over`);
      expect(fleet.gitea.requests.filter(({ url }) => isPush(url))).not.toEqual([]);
      expect((await fleet.gitea.api("GET", "/repos/acme/frozen/git/refs")).body).toMatchObject([
        { ref: "refs/heads/main" },
      ]);
      expect(await entriesOf(id)).toEqual(entries);

      expect(await sender.json("resume", id)).toMatchObject({ reason: "published" });
      expect(await sender.json("verify", id)).toMatchObject({ ok: true });
      await Promise.all([frozen.stop(), heir.stop()]);
    },
  );

  test.runIf(FULL)(
    "whose heir revokes a GitHub token that the store holds only encrypted, even if Temporal has dropped the run",
    async () => {
      await using github = await startGitHub();
      const config = { ...github.config, repos: [github.url], secrets: {} };
      const doomed = await fleet.startWorker("github", config);
      const patient = fleet.machine();
      const task = { agent: { run: "echo waiting; sleep 600" }, secrets: ["FORGE_TOKEN"] };
      const started = patient.launch(
        "run",
        patient.writeTask(task),
        "--json",
        "-v",
        "--repo",
        github.url,
        "--queue",
        "github",
      );
      const id = await idAt(doomed);
      await started.sees("│ waiting");
      doomed.child.kill("SIGKILL");
      await fleet.temporalSays("workflow", "terminate", "-w", `mayfly-${id}`);
      expect((await finished(started)).error.code).toBe("fleet_unavailable");
      const { token } = github.minted.at(-1)!;
      expect(await github.accepts(token)).toBe(true);
      for (const name of await entriesOf(id)) {
        const sealed = (await fleet.store.get(`runs/${id}/${name}`, MAX_ENTRY_BYTES))!;
        expect(gunzipSync(sealed.subarray(sealed.indexOf("\n") + 1)).includes(token)).toBe(false);
      }

      const heir = await fleet.startWorker("github", config);
      expect(await patient.json("kill", id)).toMatchObject({ state: "blocked", reason: "controller_lost" });
      expect(await github.accepts(token)).toBe(false);
      await heir.stop();
    },
  );

  test.runIf(FULL)("when its own has drained for long enough, while one that ends in time stays", async () => {
    const leaving = await fleet.startWorker("drain");
    const patient = fleet.machine();
    const [quick, slow] = ["/quick", "/slow"].map((path) =>
      patient.submit(holdingTask(path, COMMIT), "--queue", "drain"),
    );
    const [reply] = await Promise.all([fleet.arrival("/quick"), fleet.arrival("/slow")]);
    leaving.child.kill("SIGTERM");
    await leaving.sees("Draining");
    reply.end();
    const stayed = await finished(quick!);
    expect(stayed.reason).toBe("published");
    expect(stayed.events("run.resumed")).toEqual([]);
    leaving.child.kill("SIGTERM");
    expect(await leaving.ended).toMatchObject({ exitCode: 0 });

    const heir = await fleet.startWorker("drain");
    (await fleet.arrival("/slow")).end();
    const moved = await finished(slow!);
    expect(moved).toMatchObject({ reason: "published", resumes: 1 });
    expect(moved.events("sandbox.destroyed")).toHaveLength(moved.events("sandbox.created").length);
    await heir.stop();
  });

  test.runIf(FULL)("or, if Temporal drops it between two workers, is closed by kill", async () => {
    const leaving = await fleet.startWorker("dropped", {}, "--drain", "1s");
    const patient = fleet.machine();
    const started = patient.submit(holdingTask("/dropped"), "--queue", "dropped");
    const id = await idAt(leaving);
    await fleet.arrival("/dropped");
    leaving.child.kill("SIGTERM");
    await leaving.ended;
    await fleet.temporalSays("workflow", "terminate", "-w", `mayfly-${id}`);
    await started.ended;

    for (const _ of [1, 2]) expect(await patient.json("kill", id)).toEqual({ withdrawn: id });
    // A mark on the request that closes it would never be cleared.
    expect(await fleet.store.list("stops/", { startingWith: `${id}-` })).toEqual([]);
    const heir = await fleet.startWorker("dropped");
    // It follows for as long as any request for the run is open.
    expect(await patient.mayfly("logs", id, "-f")).toMatchObject({ exitCode: 0 });
    await heir.stop();
  });

  test.runIf(FULL).for(["store", "temporal"] as const)("after it has stopped for want of the %s", async (lost) => {
    await using link = await startLink(lost === "store" ? fleet.storage.port : fleet.temporal.port);
    const way = {
      store: fleet.storeThrough(link),
      temporal: { address: link.address },
    };
    const worker = await fleet.startWorker(lost, { fleet: { [lost]: way[lost] } });
    const started = sender.submit(holdingTask(`/${lost}`), "--queue", lost);
    const id = await idAt(worker);
    await fleet.arrival(`/${lost}`);
    expect(processesNaming(`${id}-agent`)).not.toEqual([]);
    link.cut();
    await worker.sees(`Run ${id}: given up. ${lost === "store" ? "The store" : "Temporal"}`);
    expect(processesNaming(`${id}-agent`)).toEqual([]);

    link.mend();
    (await fleet.arrival(`/${lost}`)).end();
    expect(await finished(started)).toMatchObject({ reason: "published", resumes: 1 });
    expect(await sender.json("verify", id)).toMatchObject({ ok: true });
    await worker.stop();
  });
});
