import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { startStore } from "../../scripts/fleet-servers.js";
import { loadSigningKey } from "../../src/attest/receipt/keys.js";
import type { Entry } from "../../src/fleet/entry.js";
import { appendEntry, START } from "../../src/fleet/log.js";
import { type Copies, refreshRecent } from "../../src/fleet/refresh.js";
import { announce } from "../../src/fleet/request.js";
import { Store } from "../../src/fleet/store.js";
import { SummaryWriter } from "../../src/fleet/summaries.js";
import { journalPath } from "../../src/journal/format.js";
import { forgetRemovedRuns } from "../../src/reports/listing/forget.js";
import { RunListing } from "../../src/reports/listing/index.js";
import { fleetSchema, resolveFleet } from "../../src/spec/config/fleet.js";
import { appendState, storeRun } from "../evidence/listing/stored-runs.js";
import { until, WEED } from "../support/fleet.js";
import { FULL } from "../support/project.js";
import { makeTempFolder } from "../support/repos.js";

describe.skipIf(!FULL || !WEED)("a fleet's listing, with SeaweedFS", () => {
  const folder = makeTempFolder();
  const place = (...names: string[]) => join(folder.path, ...names);
  const key = loadSigningKey(place("worker"));
  let storage: Awaited<ReturnType<typeof startStore>>;
  let serial = 0;
  beforeAll(async () => {
    storage = await startStore(WEED!, place("store"));
    writeFileSync(place("keys.pem"), key.public.pem);
  });
  afterAll(async () => {
    await storage?.stop();
    await folder[Symbol.asyncDispose]();
  });

  /** A machine that only looks, and a run whose worker writes its whole journal at each `write`. */
  async function openRun(events: object[] = []) {
    const given = {
      temporal: { address: "127.0.0.1:1" },
      store: { ...storage.config, prefix: `fleet${++serial}/` },
      keys: place("keys.pem"),
    };
    const settings = resolveFleet(fleetSchema.parse(given), folder.path);
    const [store, home] = [new Store(settings.store!), place(`reader-${serial}`)];
    mkdirSync(home);
    const run = storeRun(place("worker"), { reason: null, controller: "fleet@w", events });
    let position = START;
    await announce(store, run.id);
    return {
      ...{ store, home, run },
      async write(state: "held" | "over", summaryKey: typeof key | null = key) {
        const turn = { number: 1, ticket: run.id, attempt: 1, worker: "w", queue: "q", lost: 0, hasBegun: true, state };
        const changes = [{ name: "journal.jsonl", offset: 0, bytes: readFileSync(journalPath(run.dir)) }];
        const entry: Entry = { time: new Date().toISOString(), turn, notices: [], changes };
        position = await appendEntry(store, run.id, position, entry, key);
        if (summaryKey) await new SummaryWriter({ store, folder: run, key: summaryKey }).note(entry, position);
        // A worker waits only for its last summary.
        while (summaryKey && events.length === 0 && !(await store.get(`summaries/${run.id}`, 1e6)))
          await new Promise(setImmediate);
      },
      async list(copies: Copies = "summaries") {
        await refreshRecent({ places: { home }, settings, store } as any, (line) => expect.unreachable(line), copies);
        const { runs } = await new RunListing(home).list();
        return {
          shown: runs.map(({ state, reason }) => reason ?? state),
          isCopied: existsSync(join(home, "runs", run.id)),
        };
      },
    };
  }

  test("follows a run to its end without copying it, and a search still copies it", async () => {
    const { run, write, list, home } = await openRun();
    await write("held");
    expect(await list()).toEqual({ shown: ["executing"], isCopied: false });
    appendState(run, "published");
    await write("over");
    expect(await list()).toEqual({ shown: ["published"], isCopied: false });
    expect(await list("runs")).toEqual({ shown: ["published"], isCopied: true });
    forgetRemovedRuns(home, [], 0);
    expect(readdirSync(join(home, "fleet/summaries"))).toEqual([run.id]);
    forgetRemovedRuns(home, [run.id], 0);
    expect(readdirSync(join(home, "fleet/summaries"))).toEqual([]);
  });

  test("a search copies a run that was only listed, however long ago", async () => {
    const { run, write, list } = await openRun();
    appendState(run, "published");
    await write("over");
    await list();
    const nowMs = Date.now();
    // Only for one reading, as the store refuses a request that is signed in the future.
    const clock = vi.spyOn(Date, "now");
    onTestFinished(() => clock.mockRestore());
    const weekLater = (copies: Copies) => {
      clock.mockReturnValueOnce(nowMs + 7 * 86_400e3);
      return list(copies);
    };
    expect((await weekLater("runs")).isCopied).toBe(false);
    expect((await weekLater("searched")).isCopied).toBe(true);
  });

  test.for(["missing", "signed by a stranger"])("reads the log where the summary is %s", async (fault) => {
    const { run, write, list } = await openRun();
    appendState(run, "gate_failed");
    await write("over", fault === "missing" ? null : loadSigningKey(place("stranger")));
    expect(await list()).toEqual({ shown: ["gate_failed"], isCopied: true });
  });

  test("copies a live run that holds a request, so that a person can see it", async () => {
    const { run, store, write, list } = await openRun([{ type: "ask.held" }]);
    await store.put(`summaries/${run.id}`, "from before the request");
    await write("held");
    await until(async () => (await store.list("summaries/")).length === 0);
    expect(await list()).toEqual({ shown: ["executing"], isCopied: true });
  });

  test("reads the log where an older summary was put back", async () => {
    const { run, store, write, list } = await openRun();
    await write("held");
    const first = (await store.get(`summaries/${run.id}`, 1e6))!;
    await write("held");
    while (first.equals((await store.get(`summaries/${run.id}`, 1e6))!)) await new Promise(setImmediate);
    expect((await list()).isCopied).toBe(false);
    await store.put(`summaries/${run.id}`, first);
    expect((await list()).isCopied).toBe(true);
  });
});
