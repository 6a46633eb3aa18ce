import { describe, expect, test } from "vitest";
import { filesHolding, finished, makeProject, readEvents } from "../support/project.js";
import { CLOUD_TOKEN, startCloud, type TestCloud } from "../support/remote-cloud.js";
import { whyNoMachine } from "../support/remote-machine.js";
import { testImage, whyUnavailable } from "../support/sandboxes.js";
import { readLedger } from "./remote-support.js";

const projectOn = ({ endpoint, sshPort }: TestCloud, task = {}) =>
  makeProject({
    provisioner: "remote",
    task,
    env: { HCLOUD_TOKEN: CLOUD_TOKEN },
    config: {
      remote: { cloud: { driver: "hetzner", token: { env: "HCLOUD_TOKEN" }, serverType: "cpx32", endpoint, sshPort } },
      ceiling: { isolation: "vm" },
    },
  });

const vmEvents = (events: any[]) => events.map(({ type }) => type).filter((type) => type.startsWith("vm."));
const LIFE = ["vm.creating", "vm.created", "vm.deleting", "vm.deleted"];

/** With no wait between polls, as the command has no hurried clock. */
const startQuickCloud = async () => Object.assign(await startCloud(await testImage()), { pollsPerAction: 0 });

describe.skipIf(whyNoMachine())("through the command", () => {
  test("check says what a cloud run costs, and the run is traced, published and leaves no VM", async () => {
    await using cloud = await startQuickCloud();
    await using project = projectOn(cloud);
    const check = await project.mayfly("check");
    expect(check.stdout + check.stderr).toMatch(/every\s+started\s+hour.*mayfly\s+gc/s);
    expect(cloud.orders).toEqual([]);

    const run = await project.run();
    expect(run).toMatchObject({ exitCode: 0, reason: "published", isolation: "vm" });
    expect(vmEvents(run.events())).toEqual([...LIFE, ...LIFE]);
    expect(run.events("file.write").map((event: any) => event.path)).toContain("/workspace/src/a.txt");
    expect([...cloud.servers, ...cloud.keys, ...filesHolding(project.home, CLOUD_TOKEN)]).toEqual([]);
  });

  test.for(["gc", "resume"])("a controller killed as its VM is made leaves it, until %s", async (command) => {
    await using cloud = await startQuickCloud();
    await using project = projectOn(cloud);
    const started = project.launch(["run"]);
    cloud.onRequest = (request) => request === "POST /servers" && started.child.kill("SIGKILL");
    await started.ended;
    await expect.poll(() => cloud.machines.size, { timeout: 60_000 }).toBe(1);
    const othersAtCreate: number[] = [];
    cloud.onRequest = (request) => request === "POST /servers" && othersAtCreate.push(cloud.servers.length);

    if (command === "gc") {
      await project.mayfly("gc");
      expect(vmEvents(readEvents((await project.json("show", "last")).dir))).toEqual(["vm.creating", "vm.deleted"]);
    } else {
      expect(await finished(project.launch(["resume", "last", "--json"]))).toMatchObject({ reason: "published" });
      expect(othersAtCreate).toEqual([0, 0]);
    }
    expect([...cloud.servers, ...cloud.keys, ...readLedger(project.home)]).toEqual([]);
  });

  test("a listed machine does not meet a ceiling that asks for a VM", async () => {
    expect(await whyUnavailable("remote")).toBeUndefined();
    await using project = makeProject({ provisioner: "remote", config: { ceiling: { isolation: "vm" } } });
    expect(await project.json("run")).toMatchObject({ error: { code: "above_ceiling" } });
    project.configure();
    expect(await project.run()).toMatchObject({ reason: "published", isolation: "container" });
  });
});
