import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { Store } from "../../src/fleet/store.js";

type Manner = "atomic" | "ignoring" | "racy";

/** A bucket that treats If-None-Match in this manner. The real one is checked by every worker that the tests start. */
async function startBucket(manner: Manner) {
  const objects = new Map<string, string>();
  const faults = { losesReply: false };
  const rivals = new Map<string, () => void>();
  const writes = new Map<string, number>();
  const server = createServer(async (request, response) => {
    const key = request.url!.replace(/\?.*/, "");
    const body = await text(request);
    if (request.method === "GET") return response.end(objects.get(key));
    if (request.method === "DELETE") return response.writeHead(204).end();
    if (body !== "late") writes.set(key, (writes.get(key) ?? 0) + 1);
    if (objects.has(key) && manner !== "ignoring") return response.writeHead(412).end();
    // It looks and then writes, and another gets in between.
    if (manner === "racy" && !rivals.has(key)) await new Promise<void>((resolve) => rivals.set(key, resolve));
    rivals.get(key)?.();
    objects.set(key, body);
    if (!faults.losesReply) return response.end();
    faults.losesReply = false;
    return response.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const from = { command: "echo test", cwd: "/" };
  const store = new Store({
    bucket: "runs",
    prefix: "team/",
    endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    region: "us-east-1",
    accessKeyId: from,
    secretAccessKey: from,
    sessionToken: undefined,
  });
  return { store, objects, writes, faults, [Symbol.dispose]: () => server.close().closeAllConnections() };
}

test.for(["ignoring", "racy"] as const)(
  "a store that does not honour conditional writes is refused: %s",
  async (manner) => {
    using bucket = await startBucket(manner);
    await expect(bucket.store.checkFencing()).rejects.toThrow(/does not honour conditional writes/);
  },
);

test("one that does is taken, and a write whose reply was lost is not mistaken for a rival's", async () => {
  using bucket = await startBucket("atomic");
  const { store, objects, faults } = bucket;
  await store.checkFencing();
  faults.losesReply = true;
  expect(await store.settle("slot", Buffer.from("ours"), 100)).toBe(true);
  expect(await store.settle("slot", Buffer.from("theirs"), 100)).toBe(false);
  expect(objects.get("/runs/team/slot")).toBe("ours");
  await expect(store.get("slot", 3)).rejects.toThrow(/more than 3 bytes/);
});

test("no more than two race for a key, as SeaweedFS keeps each further one waiting longer", async () => {
  using bucket = await startBucket("atomic");
  await bucket.store.checkFencing();
  expect([...bucket.writes.values()]).toEqual(Array(16).fill(2));
});
