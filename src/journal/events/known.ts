import type { JournalEvent } from "../format.js";
import type { StoredEvent } from "../stored-event.js";
import { PUSH_EVENTS } from "./children.js";
import { CLOUD_EVENTS } from "./cloud.js";
import { FORGE_EVENTS } from "./forge.js";
import { GRANT_EVENTS } from "./grants.js";
import { MODEL_EVENTS } from "./models.js";
import { NETWORK_EVENTS } from "./network.js";
import { RECALL_EVENTS } from "./recall.js";
import { RUN_EVENTS } from "./run.js";
import { SANDBOX_EVENTS } from "./sandbox.js";
import { SECRET_EVENTS } from "./secrets.js";
import { type EventOf, schemaIn } from "./table.js";
import { TRACE_EVENTS } from "./trace.js";
import { WORK_EVENTS } from "./work.js";

const EVENTS = {
  ...RUN_EVENTS,
  ...SANDBOX_EVENTS,
  ...WORK_EVENTS,
  ...CLOUD_EVENTS,
  ...FORGE_EVENTS,
  ...SECRET_EVENTS,
  ...NETWORK_EVENTS,
  ...GRANT_EVENTS,
  ...MODEL_EVENTS,
  ...RECALL_EVENTS,
  ...TRACE_EVENTS,
  ...PUSH_EVENTS,
};
export type EventBody = EventOf<typeof EVENTS>;

/** Gives nothing for a type or a shape that this Mayfly does not know, such as one from a later version. */
export function typedEvent(stored: StoredEvent): JournalEvent | undefined {
  const fields = schemaIn(EVENTS, stored.type)?.safeParse(stored).data;
  return fields && ({ ...stored, ...fields } as JournalEvent);
}
