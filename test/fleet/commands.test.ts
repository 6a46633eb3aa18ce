import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { newTicket, storeRequest } from "../../src/fleet/request.js";
import { Dispatcher } from "../../src/fleet/temporal.js";
import { newRunId } from "../../src/journal/store.js";
import { inRefusedForms, pinAsBefore } from "../loops/old-pin.js";
import {
  HAS_FLEET,
  holdingTask,
  MODEL_KEY,
  startFleet,
  startLink,
  type TestFleet,
  type TestWorker,
  until,
} from "../support/fleet.js";
import { startTemporalFront } from "../support/fleet-front.js";
import { FULL, finished, taskYaml } from "../support/project.js";
import { makeRepo } from "../support/repos.js";

describe.skipIf(!HAS_FLEET)("a fleet", () => {
  let fleet: TestFleet;
  let sender: ReturnType<TestFleet["machine"]>;
  let reader: typeof sender;
  let worker: TestWorker;
  beforeAll(async () => {
    fleet = await startFleet();
    const config = { ceiling: { budget: { time: "1h" } }, evidence: { export: "ls >>exported" } };
    worker = await fleet.startWorker("mayfly", config, "--runs", "4");
    [sender, reader] = [fleet.machine(), fleet.machine()];
  });
  afterAll(() => fleet?.[Symbol.asyncDispose]());

  /** The history with its payloads decoded, once the workflow has closed. */
  async function historyOf(ticket: string) {
    const text = await until(async () => {
      const stdout = await fleet.temporalSays("workflow", "show", "-w", `mayfly-${ticket}`, "-o", "json");
      return stdout.includes("EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED") && stdout;
    });
    const payloads = [...String(text).matchAll(/"data":\s*"([^"]*)"/g)].map(([, data]) => atob(data!));
    return { text: text + payloads.join(), payloads };
  }
  async function enqueue(ticket: string) {
    const settings = { ...fleet.temporal.config, namespace: "default", tls: undefined, apiKey: undefined };
    await using dispatcher = await Dispatcher.open(settings);
    await dispatcher.enqueue(ticket, "mayfly", 30_000);
  }
  const idOf = (stderr: string) => /Run (\w{15}) waits/.exec(stderr)![1]!;

  test("a run is published by a worker, and any machine can look at it and verify it", async () => {
    const task = {
      agent: { run: "echo said-by-the-agent; echo text-of-the-diff > src/a.txt" },
      secrets: ["MODEL_KEY"],
    };
    const run = await sender.run(task, "--prompt", "text-of-the-prompt", "-v");
    expect(run).toMatchObject({ exitCode: 0, reason: "published", dir: join(sender.home, "runs", run.id) });
    expect(run.printed).toMatch(/│ said-by-the-agent[\s\S]*✓ publish/);
    expect(await fleet.branches()).toContain(run.branch);

    expect(await reader.json("ls")).toMatchObject([{ id: run.id, reason: "published" }]);
    expect((await reader.mayfly("diff", run.id.slice(0, 12))).stdout).toContain("-old\n+text-of-the-diff\n");
    expect(await reader.json("verify", "last")).toMatchObject({ ok: true, receipt: { commit: run.commit } });
    expect((await fleet.machine().mayfly("audit", run.id, "--json")).stdout).toContain('"type":"repo.published"');
    expect(existsSync((await fleet.machine().json("report", run.id)).path)).toBe(true);
    // The base stays with the forge.
    expect(readdirSync(join(run.dir, "repo.git"))).not.toContain("base-packs");

    const history = await historyOf(run.id);
    expect(readFileSync(join(worker.root, "exported"), "utf8")).toContain("receipt.json");
    expect(new Set(history.payloads)).toEqual(
      new Set([JSON.stringify({ ticket: run.id, takeoverAfterMs: 30_000 }), `"${run.id}"`, '"served"']),
    );
    for (const text of ["text-of-the", MODEL_KEY, fleet.gitea.password, "gitea.test"])
      expect(history.text).not.toContain(text);

    const stranger = fleet.machine({ fleet: { keys: undefined } });
    expect(await stranger.json("verify", run.id)).toMatchObject({ error: { code: "bad_key" } });
    expect(existsSync(join(stranger.home, "runs", run.id))).toBe(false);
  });

  test("a red gate and a violation are never retried, and the task's own file is protected", async () => {
    await using checkout = makeRepo({
      "tasks/fix.yaml": taskYaml({
        agent: { run: "mkdir tasks; echo x > tasks/fix.yaml; git add -A; git commit -m x" },
      }),
    });
    checkout.git("remote", "add", "origin", fleet.repo);
    const [red, violation] = await Promise.all([
      sender.run({ gate: "false" }),
      finished(sender.launch("run", join(checkout.root, "tasks/fix.yaml"), "--json", "--repo", fleet.repo)),
    ]);
    expect(red).toMatchObject({ exitCode: 1, reason: "gate_failed" });
    expect(violation).toMatchObject({ exitCode: 3, violations: [{ path: "tasks/fix.yaml" }] });
    for (const run of [red, violation]) {
      expect((await historyOf(run.id)).text).not.toMatch(/"attempt":\s*2|lastFailure/);
      expect(run.events("run.resumed")).toEqual([]);
    }
  });

  test("the same request twice makes one run, and another under its id is refused", async () => {
    const words = ["run", sender.writeTask({}), "--json", "--repo", fleet.repo, "--request-id", "nightly 7"];
    const before = await fleet.branches();
    const [one, two] = await Promise.all([finished(sender.launch(...words)), finished(reader.launch(...words))]);
    const late = await finished(sender.launch(...words));
    for (const run of [one, two, late]) expect(run).toMatchObject({ id: one.id, exitCode: 0, commit: one.commit });
    const saysRepeat = ({ printed }: typeof late) => printed.includes(`already stands for run ${one.id}`);
    expect([[one, two].filter(saysRepeat).length, saysRepeat(late)]).toEqual([1, true]);
    expect(await fleet.branches()).toHaveLength(before.length + 1);
    expect(await sender.json(...words, "--prompt", "other")).toMatchObject({ error: { code: "run_exists" } });
  });

  test("a loop's turns are dispatched, with its memory", async () => {
    const agent = { run: 'echo turn >> "$MAYFLY_MEMORY_FILE"; cp "$MAYFLY_MEMORY_FILE" "$MAYFLY_REPORT_FILE"' };
    await sender.mayfly(
      "loop",
      "add",
      sender.writeTask({ name: "count", agent, expect: "report" }),
      "--repo",
      fleet.repo,
    );
    await sender.mayfly("loop", "tick", "count");
    const { outcome, result } = await sender.json("loop", "tick", "count");
    expect(outcome).toBe("succeeded");
    expect(readFileSync(join(result.dir, result.report.file), "utf8")).toBe("turn\nturn\n");
    expect((await historyOf(result.id)).payloads).toContain('"served"');
  });

  test.runIf(FULL)(
    "a task in a form that is now refused still runs where a loop pinned it, and is otherwise not sent",
    async () => {
      const task = sender.writeTask({ name: "old" });
      await sender.mayfly("loop", "add", task, "--repo", fleet.repo);
      pinAsBefore(sender.home, "old", inRefusedForms(readFileSync(task, "utf8")));
      expect(await sender.json("loop", "tick", "old")).toMatchObject({ outcome: "succeeded" });
      expect(await sender.run({ gate: "make test &" })).toMatchObject({ exitCode: 2, error: { code: "bad_task" } });
    },
  );

  test.runIf(FULL)("another machine shows refused work, though only that changes a file of the base", async () => {
    const token = `ghp_${"wWPw5k4aXcaT4fNP0UcnZwJUVFk6LO0pINUx"}`;
    const run = await sender.run({ agent: { run: `echo new >src/a.txt; echo ${token} >docs/b.txt` } });
    expect(run).toMatchObject({ reason: "published", kept: [{ kind: "refused" }] });
    expect((await reader.mayfly("diff", run.id)).stdout).not.toContain(token);
    expect((await reader.mayfly("diff", run.id, "--kept")).stdout).toContain(`-kept\n+${token}\n`);
  });

  test("a loop goes on after a turn that was refused for want of Temporal", async () => {
    await using link = await startLink(fleet.temporal.port);
    const host = fleet.machine({ fleet: { temporal: { address: link.address } } });
    const task = host.writeTask({ name: "blip", publish: false });
    await host.mayfly("loop", "add", task, "--repo", fleet.repo);
    link.cut();
    const refused = await host.json("loop", "tick", "blip");
    expect(refused).toMatchObject({ outcome: "failed", reason: "fleet_unavailable" });
    link.mend();
    expect((await reader.json("show", refused.runId)).error.message).toContain("never began");
    expect(await host.json("loop", "tick", "blip")).toMatchObject({ outcome: "succeeded" });
  });

  test("a loop shows what another machine decided, or says that it may be out of date", async () => {
    await using link = await startLink(fleet.storage.port);
    const host = fleet.machine({ fleet: { store: fleet.storeThrough(link) } });
    const task = host.writeTask({ name: "asks", publish: { approval: "required" } });
    await host.mayfly("loop", "add", task, "--repo", fleet.repo);
    const { runId } = await host.json("loop", "tick", "asks");
    await reader.mayfly("reject", runId);
    link.cut();
    const stale = await host.mayfly("loop", "show", "asks", "--json");
    expect(stale.stderr).toMatch(/may be out of date. The store/);
    expect(JSON.parse(stale.stdout).turns).toMatchObject([{ runId, outcome: "awaiting_approval" }]);
    link.mend();
    expect(await host.json("loop", "ls")).toMatchObject([{ turns: [{ runId, reason: "rejected" }] }]);
  });

  test("a loop is busy while a run that outlived its turn waits for a worker", async () => {
    const host = fleet.machine({ fleet: { queue: "nobody" } });
    await host.mayfly("loop", "add", host.writeTask({ name: "late" }), "--repo", fleet.repo);
    const tick = host.launch("loop", "tick", "late");
    await tick.sees("waits for a worker");
    tick.child.kill("SIGKILL");
    await tick.ended;
    const skipped = await host.json("loop", "tick", "late");
    expect(skipped).toMatchObject({ outcome: "skipped", reason: "busy" });
    expect(await host.json("kill", /run (\w{15})/.exec(skipped.message)![1]!)).toHaveProperty("withdrawn");
  });

  test("Temporal cannot give a request to another queue than its sender chose", async () => {
    const id = newRunId();
    const order = { action: "run", task: btoa(taskYaml()), taskName: "mayfly.yaml", repo: fleet.repo } as const;
    await storeRequest(sender.asSender, id, { version: 1, queue: "strict", order });
    await enqueue(id);
    await historyOf(id);
    expect((await reader.json("show", id)).error.message).toContain("is for the queue strict");
  });

  test("a worker judges a request under its own config, and tells Temporal nothing of why", async () => {
    const refusal = async (task: object, repo: string) =>
      (await sender.json("run", sender.writeTask(task), "--repo", repo)).error;
    const [ceiling, unlisted, path, token] = await Promise.all([
      refusal({ budget: { time: "2h" } }, fleet.repo),
      refusal({}, "https://gitea.test/other/app.git"),
      refusal({}, sender.root),
      refusal({}, "https://bot:hunter2@gitea.test/acme/app.git"),
    ]);
    expect(ceiling.code).toBe("above_ceiling");
    expect(unlisted.code).toBe("repository_not_allowed");
    expect(path).toMatchObject({ code: "bad_repository", message: expect.stringContaining("must be a URL") });
    expect((await sender.json("run", sender.writeTask({}))).error.remedy).toContain("must be a URL");
    expect(token.code).toBe("bad_repository");
    expect(JSON.stringify(token)).not.toContain("hunter2");

    // A sender that skips its own checks.
    const [id, late] = [newRunId(), "text-of-the-task"];
    const order = { action: "run", task: btoa(late), taskName: "mayfly.yaml", repo: `file://${sender.root}` } as const;
    await storeRequest(sender.asSender, id, { version: 1, queue: "mayfly", order });
    await enqueue(id);
    expect((await historyOf(id)).text).not.toMatch(/file:|text-of-the/);
    expect((await reader.json("show", id)).error.message).toContain("must be a URL");
  });

  test("a run is approved or rejected from another machine", async () => {
    const task = { publish: { approval: "required" } };
    const [good, bad] = await Promise.all([sender.run(task), sender.run(task)]);
    expect(good).toMatchObject({ exitCode: 6, state: "awaiting_approval" });
    const [approved, rejected] = await Promise.all([
      reader.json("approve", good.id, "--commit", good.commit),
      reader.json("reject", bad.id, "--reason", "No"),
    ]);
    expect(approved).toMatchObject({ reason: "published", approval: { decision: { verdict: "approved" } } });
    expect(rejected).toMatchObject({ reason: "rejected" });
    expect(await fleet.branches()).toContain(good.workBranch);
    expect(await fleet.branches()).not.toContain(bad.workBranch);
    expect(await sender.json("verify", good.id)).toMatchObject({ ok: true, receipt: { reason: "published" } });
    expect(await reader.json("approve", bad.id)).toMatchObject({ error: { code: "wrong_state" } });
  });

  test("writing to the store neither starts nor approves a run, and a sender cannot approve their own", async () => {
    const [alice, bob, stranger] = ["alice@example.com", "bob@example.com", null].map((person) =>
      fleet.machine({ person }),
    ) as any[];
    const task = { publish: { approval: "required" } };
    const [run, refused] = await Promise.all([alice.run(task), stranger.run(task)]);
    expect(refused.error).toMatchObject({ code: "bad_key", remedy: expect.stringContaining("fleet.senders") });
    const unsigned = newTicket(run.id);
    const order = { action: "approve", by: "bob@example.com" };
    await fleet.store.put(`requests/${unsigned}`, JSON.stringify({ version: 1, queue: "mayfly", order }));
    await enqueue(unsigned);
    await historyOf(unsigned);
    expect(await alice.json("approve", run.id)).toMatchObject({ error: { code: "second_person_required" } });
    expect(await fleet.branches()).not.toContain(run.workBranch);

    expect(await bob.json("approve", run.id)).toMatchObject({ reason: "published" });
    expect(await stranger.json("verify", run.id, "--approver", "bob@example.com")).toMatchObject({
      ok: true,
      receipt: { startedBy: { name: "alice@example.com" } },
    });
  });

  test.runIf(FULL)(
    "a rejection that is deleted from the store is missed, also by machines that never saw it",
    async () => {
      const run = await sender.run({ publish: { approval: "required" } });
      const entries = () => fleet.store.list(`runs/${run.id}/`);
      const before = await entries();
      expect(await reader.json("reject", run.id)).toMatchObject({ reason: "rejected" });
      const served = [
        "workflow",
        "count",
        "-q",
        `WorkflowId STARTS_WITH 'mayfly-${run.id}' AND ExecutionStatus = 'Completed'`,
      ];
      await until(async () => (await fleet.temporalSays(...served)).includes("2"));
      for (const name of (await entries()).slice(before.length)) await fleet.store.remove(`runs/${run.id}/${name}`);

      const shown = await reader.mayfly("show", run.id, "--json");
      expect(shown).toMatchObject({
        stdout: expect.stringContaining('"rejected"'),
        stderr: expect.stringContaining("rolled back"),
      });
      const error = { code: "record_changed", message: expect.stringContaining("rolled back") };
      for (const machine of [reader, fleet.machine()])
        expect(await machine.json("approve", run.id)).toMatchObject({ error });
      // A worker that exports has a whole copy of its own.
      rmSync(join(worker.home, "runs", run.id), { recursive: true, force: true });
      expect(await fleet.machine().json("continue", run.id, "--prompt", "More")).toMatchObject({ error });
      expect(await entries()).toEqual(before);
      expect(await fleet.branches()).not.toContain(run.workBranch);
    },
  );

  test.runIf(FULL)(
    "an approval that waits for a worker is withdrawn, and neither Ctrl-C nor kill claims that of a rejection",
    async () => {
      const leaving = await fleet.startWorker("decisions");
      const { id } = await sender.run({ publish: { approval: "required" } }, "--queue", "decisions");
      await leaving.stop();
      const approval = reader.launch("approve", id, "--json");
      await approval.sees("waits for a worker");
      expect(await sender.json("kill", id)).toEqual({ withdrawn: id });
      expect(await finished(approval)).toMatchObject({ exitCode: 130 });

      const rejection = reader.launch("reject", id, "--json");
      await rejection.sees("waits for a worker");
      const message = expect.stringContaining("cannot be withdrawn");
      expect(await sender.json("kill", id)).toMatchObject({ error: { code: "wrong_state", message } });
      rejection.child.kill("SIGINT");
      expect(await finished(rejection)).toMatchObject({ exitCode: 130, error: { message } });
      expect((await sender.mayfly("ls")).stderr).toContain(`Run ${id} waits for a worker`);

      const next = await fleet.startWorker("decisions");
      await until(async () => (await sender.json("show", id)).state !== "awaiting_approval");
      expect(await sender.json("show", id)).toMatchObject({ reason: "rejected", branch: null });
      await next.stop();
    },
  );

  test.runIf(FULL)(
    "a live run is followed, killed and resumed from another machine, whose gc leaves it alone",
    async () => {
      const started = sender.submit(holdingTask("/kill"));
      await fleet.arrival("/kill");
      const { id, state, dir } = await reader.json("show", "last");
      expect(state).toBe("executing");
      const following = reader.launch("logs", id, "-f");
      expect(await reader.json("gc")).toMatchObject({ runs: [], signed: [] });
      expect(await reader.json("resume", id)).toMatchObject({ error: { code: "wrong_state" } });
      expect(readFileSync(join(dir, "journal.jsonl"), "utf8")).not.toContain("controller_lost");

      expect(await reader.json("kill", id)).toMatchObject({ state: "blocked", reason: "cancelled" });
      expect(await finished(started)).toMatchObject({ id, exitCode: 130 });
      expect(await following.ended).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("waiting\n") });

      writeFileSync(join(reader.root, "alone.yaml"), "version: 1");
      expect((await reader.json("resume", id, "--config", "alone.yaml")).error.message).toContain("belongs to a fleet");
      const resumed = reader.json("resume", id);
      (await fleet.arrival("/kill")).end();
      expect(await resumed).toMatchObject({ reason: "published", resumes: 1 });
    },
  );

  test.runIf(FULL)("freeze stops the whole fleet's runs, and lets no machine start one", async () => {
    const started = sender.submit(holdingTask("/freeze"));
    await fleet.arrival("/freeze");
    const frozen = await reader.json("freeze", "--reason", "A drill");
    const run = await finished(started);
    expect(frozen).toMatchObject({ stopped: [run.id], problems: [] });
    expect(run).toMatchObject({ reason: "cancelled", message: expect.stringContaining("mayfly freeze") });
    expect((await sender.run()).error).toMatchObject({ code: "frozen", message: expect.stringContaining("A drill") });
    await reader.mayfly("freeze", "--lift");
    expect(await sender.run({ publish: false })).toMatchObject({ reason: "verified" });
  });

  test.runIf(FULL)("a worker that sleeps through a whole freeze still stops its run", async () => {
    const sleeper = await fleet.startWorker("asleep");
    const started = fleet
      .machine({ fleet: { takeoverAfter: "5m" } })
      .submit(holdingTask("/asleep"), "--queue", "asleep");
    await fleet.arrival("/asleep");
    const hasty = fleet.machine({ fleet: { takeoverAfter: "3s" } });
    const { id } = await hasty.json("show", "last");
    sleeper.freeze();
    const { stopped, problems } = await hasty.json("freeze");
    await hasty.mayfly("freeze", "--lift");
    expect(stopped).not.toContain(id);
    expect(problems).toContainEqual(expect.stringContaining(`The worker of run ${id} does not answer`));
    expect(await fleet.store.list("stops/")).toContain(id);

    sleeper.thaw();
    expect(await finished(started)).toMatchObject({ id, reason: "cancelled", branch: null });
    await sleeper.stop();
  });

  test.runIf(FULL)(
    "a run that no worker takes says for which queue it waits, and goes on over TLS with an API key",
    async () => {
      await using front = await startTemporalFront(fleet.temporal.port, "key-of-temporal");
      const secure = (apiKey: string, tls: object = front.tls) => ({
        fleet: { temporal: { address: front.address, tls, apiKey: { command: `echo ${apiKey}` } } },
      });
      const client = fleet.machine(secure("key-of-temporal"));
      const [kept, killed] = [client.submit({}, "--queue", "kvm"), client.submit({}, "--queue", "kvm")];
      let said = "";
      killed.child.stderr!.on("data", (text) => (said += text));
      await Promise.all([kept, killed].map((each) => each.sees("waits for a worker on the queue kvm")));
      const id = idOf(said);
      expect((await reader.mayfly("ls")).stderr).toContain(`Run ${id} waits for a worker on the queue kvm.`);
      expect((await reader.json("show", id)).error.message).toContain("queue kvm");
      expect(await reader.json("kill", id)).toEqual({ withdrawn: id });
      const follower = reader.launch("logs", "-f", idOf((await reader.mayfly("ls")).stderr));
      await follower.sees("waits for a worker on the queue kvm");

      const [secured, wrongKey, wrongRoot] = await Promise.all([
        fleet.startWorker("kvm", secure("key-of-temporal")),
        fleet.machine(secure("another")).run(),
        fleet.machine(secure("key-of-temporal", { ...front.tls, caFile: undefined })).run(),
      ]);
      expect(wrongKey.error).toMatchObject({ code: "fleet_unavailable", message: expect.stringContaining("bad key") });
      expect(wrongRoot.error).toMatchObject({
        code: "fleet_unavailable",
        message: expect.stringContaining("certificate"),
      });
      expect(await finished(kept)).toMatchObject({ reason: "published" });
      expect(await follower.ended).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("== gate ==") });
      expect(await finished(killed)).toMatchObject({ exitCode: 130, error: { code: "cancelled" } });
      await secured.stop();
    },
  );

  test("kill and freeze end the wait for a worker, and a lifted freeze does not bring the run back", async () => {
    const wait = async (queue: string) => {
      const started = sender.submit({ publish: false }, "--queue", queue);
      let said = "";
      started.child.stderr!.on("data", (text) => (said += text));
      await started.sees("waits for a worker");
      return { started, id: idOf(said) };
    };
    const [killed, frozen] = await Promise.all([wait("empty"), wait("empty")]);
    await reader.mayfly("kill", killed.id);
    expect(await finished(killed.started)).toMatchObject({ exitCode: 130, error: { code: "cancelled" } });
    expect((await reader.json("show", killed.id)).error.message).toContain("was cancelled while it waited");
    expect(frozen.started.child.exitCode).toBeNull();

    const { stopped } = await reader.json("freeze");
    await reader.mayfly("freeze", "--lift");
    expect(stopped).toContain(frozen.id);
    expect(await fleet.store.list("stops/")).toContain(frozen.id);
    expect(await finished(frozen.started)).toMatchObject({ exitCode: 130, error: { code: "cancelled" } });
  });

  test.runIf(FULL)(
    "a repeat follows a run that was resumed meanwhile, and says when it is only a refusal again",
    async () => {
      const words = ["run", sender.writeTask({ ...holdingTask("/repeat"), publish: false }), "--json", "--request-id"];
      const send = (key: string, repo = fleet.repo) => sender.launch(...words, key, "--repo", repo);
      const first = send("resumed");
      await fleet.arrival("/repeat");
      first.child.kill("SIGINT");
      const resumed = reader.json("resume", (await finished(first)).id);
      const reply = await fleet.arrival("/repeat");
      const repeat = send("resumed");
      await repeat.sees("has taken it");
      reply.end();
      expect(await finished(repeat)).toMatchObject({ exitCode: 0, id: (await resumed).id, resumes: 1 });

      const { error } = await finished(send("refused", "https://gitea.test/other/app.git"));
      expect(error).toMatchObject({
        code: "repository_not_allowed",
        remedy: expect.stringContaining("new request id"),
      });
    },
  );

  test("a sender with no key file sends nothing, and one that lacks a key says that the run goes on", async () => {
    const before = await fleet.store.list("requests/");
    expect((await fleet.machine({ fleet: { keys: "missing.pem" } }).run()).error.code).toBe("bad_key");
    expect(await fleet.store.list("requests/")).toEqual(before);

    const { error } = await fleet.machine({ fleet: { keys: undefined } }).run({ gate: "false" });
    expect(error.code).toBe("bad_key");
    await historyOf(/Run (\w{15}) was sent and goes on/.exec(error.remedy)![1]!);
  });

  test("a sender that cannot reach the store as its run ends waits for the result", async () => {
    await using link = await startLink(fleet.storage.port);
    const host = fleet.machine({ fleet: { store: fleet.storeThrough(link) } });
    const started = host.submit({ ...holdingTask("/blip"), publish: false });
    const reply = await fleet.arrival("/blip");
    const { id } = await reader.json("show", "last");
    link.cut();
    reply.end();
    await historyOf(id);
    // The client tries three times, so this is a whole look after the one that may be under way.
    const enough = link.refusals() + 7;
    await until(() => link.refusals() >= enough || started.child.exitCode !== null);
    link.mend();
    expect(await finished(started)).toMatchObject({ id, reason: "verified" });
  });

  test("with Temporal or the store down, a new run is refused with the cause", async () => {
    await using link = await startLink(fleet.storage.port);
    link.cut();
    const [noTemporal, noStore] = await Promise.all([
      fleet.machine({ fleet: { temporal: { address: link.address } } }).run(),
      fleet.machine({ fleet: { store: fleet.storeThrough(link) } }).run(),
    ]);
    expect(noTemporal).toMatchObject({ exitCode: 70, error: { code: "fleet_unavailable" } });
    expect(noStore).toMatchObject({ exitCode: 70, error: { code: "store_failed" } });
    for (const { error } of [noTemporal, noStore]) expect(error.message).toContain(link.address);
  });

  test("a freeze that cannot reach the store says that the fleet is not frozen", async () => {
    await using link = await startLink(fleet.storage.port);
    link.cut();
    const host = fleet.machine({ fleet: { store: fleet.storeThrough(link) } });
    expect((await host.json("freeze")).problems).toEqual([expect.stringContaining("The fleet is not frozen")]);
    expect(await host.mayfly("freeze")).toMatchObject({
      exitCode: 70,
      stdout: expect.stringMatching(/^This machine is frozen, with 1 problem\./),
    });
  });

  test("a wrong credential, or TLS to a server that has none, is named in plain words", async () => {
    const [store, temporal] = await Promise.all([
      fleet.machine({ fleet: { store: { ...fleet.storage.config, accessKeyId: { command: "echo wrong" } } } }).run(),
      fleet.machine({ fleet: { temporal: { ...fleet.temporal.config, tls: true } } }).run(),
    ]);
    expect(store.error.message).toMatch(/access key.*\w\.$/);
    expect(temporal.error.remedy).toContain("does not speak TLS");
  });

  test("doctor says which part of a fleet cannot be used", async () => {
    const examine = async (host: typeof sender) => {
      const { ready, findings } = await host.json("doctor");
      return [ready, ...findings.filter(({ subject }: any) => subject === "fleet").map(({ status }: any) => status)];
    };
    expect(await examine(sender)).toEqual([true, "ok", "ok", "ok"]);
    const temporal = { ...fleet.temporal.config, namespace: "unmade" };
    const broken = fleet.machine({
      fleet: { temporal, store: { ...fleet.storage.config, bucket: "unmade" }, keys: "no.pem" },
    });
    expect(await examine(broken)).toEqual([false, "fail", "fail", "fail"]);
  });

  test("a worker whose key the fleet does not list will not start", async () => {
    expect(await fleet.machine().json("worker")).toMatchObject({ error: { code: "bad_key" } });
  });

  test.runIf(FULL)("any machine can continue a failed run, and then a published one", async () => {
    const failed = await sender.run({
      agent: { run: "echo more >> src/a.txt" },
      gate: "test $(wc -l < src/a.txt) -ge 3",
    });
    const second = await fleet.machine().json("continue", failed.id, "--prompt", "Again");
    const third = await fleet.machine().json("continue", failed.id, "--prompt", "And again");
    expect([failed, second]).toMatchObject([
      { reason: "gate_failed" },
      { reason: "published", branch: failed.workBranch },
    ]);
    expect(third).toMatchObject({
      reason: "published",
      branch: second.branch,
      continues: { round: 2, published: second.commit },
    });
  });
});
