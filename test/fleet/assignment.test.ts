import { afterAll, expect, test } from "vitest";
import { loadSigningKey } from "../../src/attest/receipt/keys.js";
import { serveAssignment } from "../../src/fleet/assignment.js";
import { appendEntry, START } from "../../src/fleet/log.js";
import { newTicket } from "../../src/fleet/request.js";
import { newRunId } from "../../src/journal/store.js";
import { makeTempFolder } from "../support/repos.js";

const home = makeTempFolder();
afterAll(() => home[Symbol.asyncDispose]());
const key = loadSigningKey(home.path);

/** One request holds a run, and a second comes for it. `meanwhile` happens after the second has read the log. */
async function meetHolder(meanwhile: (holder: { withdraw(): void; answer(): Promise<unknown> }) => unknown) {
  const id = newRunId();
  const [first, second] = [newTicket(id), newTicket(id)];
  const objects = new Map([[`requests/${second}`, Buffer.from("{}")]]);
  const store: any = {
    get: async (name: string) => objects.get(name),
    settle: async (name: string, bytes: Buffer) => objects.set(name, bytes),
    remove: async (name: string) => objects.delete(name),
  };
  const entry = (state: string): any => ({
    time: new Date().toISOString(),
    turn: { number: 1, ticket: first, attempt: 1, worker: "w", queue: "q", lost: 0, hasBegun: false, state },
    changes: [],
    notices: [],
  });
  const held = await appendEntry(store, id, START, entry("held"), key);
  const isOpen = async () => {
    await meanwhile({
      withdraw: () => objects.set(`stops/${first}`, Buffer.alloc(0)),
      answer: () => appendEntry(store, id, held, entry("over"), key),
    });
    return true;
  };
  const place: any = {
    fleet: { store, places: { home: home.path }, settings: {} },
    dispatcher: { isOpen, recall: async () => ({ served: [], missed: [] }) },
  };
  const assignment = { ticket: second, attempt: 1, patienceMs: 3000, signal: new AbortController().signal };
  const verdict = await serveAssignment(place, assignment).catch((error) => error.remedy);
  return { verdict, isKept: objects.has(`requests/${second}`) };
}

test("a request for a run that another holds is refused, unless that one is withdrawn or has just ended", async () => {
  const again = { verdict: "This one is tried again.", isKept: true };
  expect(await meetHolder(() => {})).toEqual({ verdict: "busy", isKept: false });
  expect(await meetHolder((holder) => holder.withdraw())).toEqual(again);
  expect(await meetHolder((holder) => holder.answer())).toEqual(again);
});
