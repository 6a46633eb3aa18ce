import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { MayflyError } from "../../../src/base/errors.js";
import { showLoop } from "../../../src/loops/index.js";
import { serve } from "../../../src/server/index.js";
import { storeRun } from "../../evidence/listing/stored-runs.js";
import { makeProject } from "../../support/project.js";
import { ALERTS, addLoop, call, KEY, PATIENTLY, sendAlert, signatureOf, startReceiver, startServer } from "./server.js";

const DAY_MS = 86_400e3;
const ON_ALERT = { trigger: { event: "alert" } };

test("after a day off each loop gets one turn, a restart adds none, and a broken loop or fleet stops nothing", async () => {
  await using project = makeProject();
  for (const name of ["a", "b"]) await addLoop(project, name, { trigger: { schedule: "*/30 * * * *" } });
  writeFileSync(join(project.home, "loops/a/loop.json"), "{");
  storeRun(project.home);
  const nowMs = Date.now() + DAY_MS;
  const [ran, lines] = [[] as string[], [] as string[]];
  const fail = () => Promise.reject(new Error("The store is away."));
  const runner: any = {
    refresh: fail,
    fleet: { refreshListing: fail, isUnderWay: () => false },
    async run({ loop }) {
      ran.push(loop.name);
      throw new MayflyError("provisioner_unavailable", "No sandbox.", "");
    },
  };
  for (const _start of ["first", "again"]) {
    const stopping = new AbortController();
    let [looks, url] = [0, ""];
    const clock = { nowMs: () => nowMs, sleep: (_, signal) => sleep(20, void looks++, { signal }) };
    const served = serve({
      ...{
        home: project.home,
        config: project.config,
        runner,
        clock,
        settings: { port: 0 },
        stopping: stopping.signal,
      },
      onServing: (serving) => (url = serving.loginUrl),
      log: (line) => lines.push(line),
    });
    await vi.waitFor(() => expect(looks).toBeGreaterThan(2), PATIENTLY);
    const [cookie, , base] = (await call(url)).headers["set-cookie"]![0]!.split("; ");
    const page = await call(new URL(base!.slice("Path=".length), url).href, { headers: { cookie: cookie! } });
    stopping.abort();
    await served;
    expect(page.body).toMatch(/out of date: The store is away.*fix-tests/);
  }
  expect(ran).toEqual(["b"]);
  expect(
    showLoop(project, "b")
      .turns.map(({ outcome }) => outcome)
      .sort(),
  ).toEqual(["failed", "missed"]);
  expect(lines.join("\n")).toMatch(/^Loop a: .*cannot be read/m);
});

test("SIGTERM lets a turn end and keeps what waits, a second signal cancels, and each notification is sent", async () => {
  using receiver = await startReceiver();
  const notify = { url: receiver.url, secret: { env: "KEY" } };
  let light = "red";
  using signal = await startReceiver(() => light);
  const upstream = { connectTo: { "light.test:80": new URL(signal.url).host } };
  await using project = makeProject({
    ...ALERTS,
    config: { ...ALERTS.config, upstream, serve: { notify, drain: "1h" } },
  });
  const network = { allow: [{ host: "light.test", protocol: "http" }] };
  const agent = {
    run: `until curl -s http://light.test | grep green; do sleep 0.2; done
      echo new > src/a.txt; seq 20100 > src/long.sh; chmod +x src/long.sh`,
  };
  await addLoop(project, "work", {
    ...ON_ALERT,
    agent,
    network,
    budget: { diffLines: 30_000 },
    publish: { approval: "required" },
  });
  const runs = async () => (await project.json("ls")).map(({ reason }) => reason);
  const isLive = (server) =>
    vi.waitFor(async () => expect((await server.api("/runs?state=live")).json.total).toBe(1), PATIENTLY);

  await using first = await startServer(project);
  await sendAlert(first.url);
  await isLive(first);
  await sendAlert(first.url);
  first.child.kill("SIGTERM");
  await first.sees("Waiting up to");
  light = "green";
  expect((await first.ended).exitCode).toBe(0);
  light = "red";
  expect(await runs()).toEqual(["approval_required"]);

  await using second = await startServer(project);
  await isLive(second);
  const [{ id }] = (await second.api("/runs?state=awaiting_approval")).json.runs;
  const { commit, isWhole, risks } = (await second.api(`/runs/${id}/review`)).json;
  expect([isWhole, ...risks.slice(0, 2)]).toMatchObject([
    false,
    { title: "Not shown in the diff", items: ["104 lines of src/long.sh"] },
    { title: "Newly executable", items: ["src/long.sh"] },
  ]);
  expect((await second.api(`/runs/${id}/diff`)).body).toContain("-old\n+new\n");
  expect((await second.api(`/runs/${id}/approve`, { commit: "0".repeat(40), by: "Ada" })).status).toBe(409);
  expect((await second.api(`/runs/${id}/reject`, { commit, by: "Ada", reason: "no" })).json).toMatchObject({
    reason: "rejected",
    approval: { decision: { by: "Ada (API)", why: "no" } },
  });
  expect(project.branches()).toEqual(["main"]);

  second.child.kill("SIGTERM");
  await second.sees("Waiting up to");
  expect((await call(`${second.url}/healthz`)).status).toBe(503);
  expect((await sendAlert(second.url)).json.result).toBe("accepted");
  expect((await second.api(`/runs/${id}/approve`, { commit, by: "Ada" })).status).toBe(503);
  second.child.kill("SIGTERM");
  expect((await second.ended).exitCode).toBe(0);
  expect(await runs()).toEqual(["cancelled", "rejected"]);

  expect(receiver.got.map(({ body }) => JSON.parse(body).kind)).toEqual(["awaiting_approval", "blocked"]);
  const { headers, body } = receiver.got[0]!;
  expect(headers["webhook-signature"]).toBe(
    signatureOf(headers["webhook-id"], headers["webhook-timestamp"], body, KEY),
  );
});

test("the drain's deadline cancels a turn, and a loop that pauses itself is announced", async () => {
  using receiver = await startReceiver();
  const serve = { drain: "100ms", notify: { url: { env: "NOTIFY_URL" }, secret: { env: "KEY" } } };
  await using project = makeProject({ config: { ...ALERTS.config, serve }, env: { KEY, NOTIFY_URL: receiver.url } });
  await addLoop(project, "slow", { ...ON_ALERT, agent: { run: "sleep 600" } });
  await addLoop(project, "failing", { trigger: { event: "alert", pauseAfterFailures: 1 }, agent: { run: "false" } });
  await using server = await startServer(project);
  await sendAlert(server.url);
  await server.sees("Loop failing: failed");
  await vi.waitFor(async () => expect((await server.api("/runs?state=live")).json.total).toBe(1), PATIENTLY);
  const { body } = await call(`${server.url}/metrics`, { headers: server.bearer });
  expect(body).toMatch(/mayfly_queue{place="running"} 1\n.*mayfly_turns_total{loop="failing",outcome="failed"} 1\n/s);
  server.child.kill("SIGTERM");
  expect((await server.ended).exitCode).toBe(0);
  expect(receiver.got.map(({ body }) => JSON.parse(body))).toMatchObject([
    { kind: "loop_paused", name: "failing", url: `${server.url}/loops/failing` },
    { kind: "blocked", name: "slow" },
  ]);
});
