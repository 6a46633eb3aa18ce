import { posix } from "node:path";
import { typedEvent } from "../../journal/events/known.js";
import type { JournalEvent } from "../../journal/format.js";
import { type Identity, identitySchema } from "../../journal/identity.js";
import type { RunResult } from "../../journal/result.js";
import type { StoredEvent } from "../../journal/stored-event.js";
import { CLASS_NAMES, type Classified, classify, OTHER } from "./classes.js";

const OCSF_VERSION = "1.8.0";
const WITH_SOURCE: readonly number[] = [4001, 4002, 4003, 6003, 6005];
const ALLOWED = { action_id: 1, action: "Allowed", disposition_id: 1, disposition: "Allowed" };
const DENIED = { action_id: 2, action: "Denied", disposition_id: 2, disposition: "Blocked", status_id: 2 };

const userOf = ({ name, subject, issuer }: Identity) => ({ user: { name, uid: subject }, idp: { name: issuer } });

/** Whoever decided, resumed or granted, where that is what the event is about. */
function personIn(event: JournalEvent) {
  const { identity, by, user }: Record<string, unknown> =
    event.type === "approval.decided" ? event.decision : { ...event };
  const known = identitySchema.safeParse(identity).data;
  const name = event.type === "run.resumed" ? user : by;
  return known ? userOf(known) : typeof name === "string" ? { user: { name } } : undefined;
}

/** Turns one run's events into OCSF's, one for one. Show it every event, in order, also those that are not wanted. */
export class OcsfTranslator {
  #started: { user?: string; machine?: string; mayfly?: string } = {};

  constructor(private readonly result: Pick<RunResult, "name" | "repository" | "startedBy"> | undefined) {}

  see(stored: StoredEvent): void {
    const event = stored.type === "run.started" ? typedEvent(stored) : undefined;
    if (event?.type === "run.started") this.#started = event;
  }

  translate(stored: StoredEvent): object {
    const { seq, time, runId, type, prev: _, ...own } = stored;
    const event = typedEvent(stored);
    const ofMayfly: Classified = {
      class_uid: 6003,
      activity_id: OTHER,
      api: { operation: type, service: { name: "mayfly" } },
    };
    const { class_uid, activity_id, ...attributes } = (event && classify(event)) ?? ofMayfly;
    const { name, repository, startedBy } = this.result ?? {};
    const { user, machine = "unknown", mayfly: version } = this.#started;
    const sandbox = typeof own.sandboxId === "string" ? own.sandboxId : undefined;
    const place = sandbox === undefined ? { name: machine } : { name: sandbox, uid: sandbox };
    const program = typeof own.program === "string" && own.program !== "" ? own.program : undefined;
    const starter = startedBy ? userOf(startedBy) : user !== undefined && { user: { name: user } };
    return {
      ...{ class_uid, class_name: CLASS_NAMES[class_uid], category_uid: Math.floor(class_uid / 1000), activity_id },
      activity_name: activity_id === OTHER ? type : undefined,
      type_uid: class_uid * 100 + activity_id,
      time: Date.parse(time) || 0,
      severity_id: own.verdict === "deny" ? 2 : 1,
      ...(own.verdict === "deny"
        ? { ...DENIED, status_detail: String(own.reason) }
        : own.verdict === "allow" && ALLOWED),
      actor: {
        app_name: "mayfly",
        ...((event?.source === "controller" && personIn(event)) || starter),
        session: { uid: runId },
        // The journal has no process ids.
        process: program && { uid: `${sandbox}:${program}`, name: posix.basename(program), path: program },
      },
      device: { ...place, type_id: sandbox === undefined ? 0 : 6 },
      src_endpoint: WITH_SOURCE.includes(class_uid) ? place : undefined,
      ...attributes,
      metadata: {
        version: OCSF_VERSION,
        product: { name: "Mayfly", vendor_name: "Mayfly", version },
        profiles: ["host", "security_control", ...("ai_model" in attributes ? ["ai_operation"] : [])],
        ...{ uid: `${runId}:${seq}`, correlation_uid: runId, sequence: seq, event_code: type, original_time: time },
      },
      unmapped: { run: { name, repository }, event: own },
    };
  }
}
