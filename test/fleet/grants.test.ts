import { expect, test } from "vitest";
import { HAS_FLEET, startFleet, until } from "../support/fleet.js";
import { FULL, finished } from "../support/project.js";

test.runIf(HAS_FLEET && FULL)(
  "grants and answers reach a worker, in the name of the key that signed them",
  async () => {
    await using fleet = await startFleet();
    const ceiling = { network: { allow: ["hold.test", { host: "hold.test", paths: ["/ask"], ask: true }] } };
    const worker = await fleet.startWorker("mayfly", { ceiling });
    const [sender, alice, stranger] = [
      fleet.machine(),
      fleet.machine({ person: "alice" }),
      fleet.machine({ person: null }),
    ];
    const run =
      "for try in $(seq 600); do curl -sf https://hold.test/ask && break; sleep 0.3; done; echo new > src/a.txt";
    const first = sender.submit({ agent: { run } });
    await first.sees("no rule allows hold.test");

    const unknown = stranger.launch("allow", "last", "hold.test");
    await worker.sees("which the worker does not know");
    unknown.child.kill("SIGTERM");
    expect((await alice.json("allow", "last", "example.com")).error.code).toBe("above_ceiling");
    await alice.mayfly("kill", "last");
    expect((await finished(first)).events("net.granted")).toEqual([]);

    expect(await alice.json("allow", "last", "hold.test", "--method", "GET", "--path", "/other")).toMatchObject({
      state: "on_resume",
    });
    const resumed = sender.launch("resume", "last", "--json");
    await resumed.sees("no rule allows GET /ask");
    expect(await alice.json("allow", "last", "hold.test", "--method", "GET")).toMatchObject({ state: "live" });
    const held: any = await until(async () => (await alice.json("answer", "last"))[0]);
    expect(held.text).toContain("GET https://hold.test/ask");
    expect(await alice.json("answer", "last", held.request, "--yes")).toMatchObject({ verdict: "approved" });
    (await fleet.arrival("/ask")).end();

    const result = await finished(resumed);
    expect(result.reason).toBe("published");
    expect(result.events("net.granted")).toMatchObject([{ by: "alice" }, { by: "alice", identity: { name: "alice" } }]);
    expect(result.events("ask.answered")).toMatchObject([{ answer: "approved", by: "alice" }]);
    expect(await alice.json("verify", "last")).toMatchObject({ ok: true });
  },
);
