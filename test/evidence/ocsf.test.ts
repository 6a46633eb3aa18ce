import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { packagePath } from "../../src/base/places.js";
import { OcsfTranslator } from "../../src/reports/ocsf/index.js";
import { ALICE, BOB } from "../support/identities.js";
import { OCSF_CASES, storedAs } from "./ocsf-cases.js";

/** What OCSF 1.8.0 requires of each class, beyond what it does of every event. */
const REQUIRED: Record<number, string[]> = {
  1001: ["actor", "device.type_id", "file.name", "file.type_id"],
  1007: ["actor", "device.type_id", "process.uid"],
  2004: ["finding_info.uid"],
  4001: ["src_endpoint.name"],
  4002: ["http_request"],
  4003: ["src_endpoint.name"],
  6003: ["actor", "api.operation", "src_endpoint.name"],
  6005: ["actor", "src_endpoint.name", "database.type_id", "query_info.query_string"],
};

function translate(translator: OcsfTranslator, stored: any) {
  translator.see(stored);
  const event = JSON.parse(JSON.stringify(translator.translate(stored)));
  expect(event).toMatchObject({
    category_uid: Math.floor(event.class_uid / 1000),
    type_uid: event.class_uid * 100 + event.activity_id,
    severity_id: expect.any(Number),
    time: Date.parse(stored.time),
    metadata: { version: "1.8.0", product: { name: "Mayfly" }, event_code: stored.type, sequence: stored.seq },
  });
  for (const path of REQUIRED[event.class_uid]!) expect(event).toHaveProperty(path);
  return event;
}

const ofAlice = () => new OcsfTranslator({ name: "fix", repository: "https://git.test/a.git", startedBy: ALICE });

test.for(OCSF_CASES)("$event.type becomes $expected.type_uid", ({ event, expected }) => {
  expect(translate(ofAlice(), storedAs(event))).toMatchObject({ actor: { user: { name: ALICE.name } }, ...expected });
});

test("a decision's actor is who decided, and nothing that a sandbox reports can name one", () => {
  const decision = { verdict: "approved", by: BOB.name, identity: BOB, at: "" };
  const decided = translate(ofAlice(), storedAs({ type: "approval.decided", commit: "c", decision }));
  expect(decided.actor).toMatchObject({ user: { name: BOB.name, uid: BOB.subject }, idp: { name: BOB.issuer } });
  const claimed = storedAs({ type: "net.dns", verdict: "allow", host: "a.test", source: "guest", identity: BOB });
  expect(translate(ofAlice(), claimed).actor.user.name).toBe(ALICE.name);
});

test("each event of a stored run becomes one, under the account that ran it", () => {
  const lines = readFileSync(packagePath("test/samples/v1/run/journal.jsonl"), "utf8").trim().split("\n");
  const translator = new OcsfTranslator(undefined);
  const events = lines.map((line) => translate(translator, JSON.parse(line)));
  expect(new Set(events.map(({ actor }) => actor.user.name))).toEqual(new Set([JSON.parse(lines[0]!).user]));
  expect(new Set(events.map(({ metadata }) => metadata.uid)).size).toBe(lines.length);
});
