import { expect, test } from "vitest";
import { HAS_FLEET, startFleet } from "../support/fleet.js";
import { FULL } from "../support/project.js";

test.runIf(FULL && HAS_FLEET)(
  "each worker of a fleet sees the same past, and the same strikes",
  { timeout: 400_000 },
  async () => {
    await using fleet = await startFleet();
    await Promise.all([fleet.startWorker("one"), fleet.startWorker("two")]);
    const user = fleet.machine(fleet.ofWorkers);
    const agent = { run: "echo 'Tried the quo''kka way.' > $MAYFLY_NOTES_FILE; false" };
    const first = await user.run({ agent }, "--queue", "one");
    expect(first).toMatchObject({ reason: "agent_failed" });

    const asking = { recall: true, agent: { run: "recall quokka" } };
    const found = async (queue: string) =>
      (await user.run(asking, "--queue", queue)).events("recall.answer")[0].hits.map(({ run }: any) => run);
    expect(await Promise.all([found("one"), found("two")])).toEqual([[first.id], [first.id]]);
    const other = fleet.machine(fleet.ofWorkers);
    const { hits } = await other.json("search", "quokka", "--task", other.writeTask({}), "--repo", fleet.repo);
    expect(hits).toMatchObject([{ run: first.id, outcome: "agent_failed", untrusted: true }]);

    expect(await other.json("strike", first.id)).toMatchObject({ struck: true });
    expect(await found("two")).toEqual([]);
  },
);
