import { formatBytes } from "../../core/units.js";
import type { StoredEvent } from "../../evidence/journal-format.js";
import { escapeLine } from "../escape.js";
import type { Paint } from "../output.js";

const short = (id: unknown) => (typeof id === "string" ? id.slice(0, 12) : undefined);

function detailsOf(event: StoredEvent): unknown[] {
  switch (event.type) {
    case "run.started":
      return [`by ${event.user} on ${event.machine}`];
    case "run.state":
      return [event.state, event.reason];
    case "run.granted":
      return [event.taskSha256 && `task ${short(event.taskSha256)}`];
    case "net.http":
    case "net.pending": {
      const bytes =
        event.verdict === "allow" && `↑${formatBytes(Number(event.bytesUp))} ↓${formatBytes(Number(event.bytesDown))}`;
      return [event.method, `${event.host}${event.urlPath}`, event.status, bytes, event.error];
    }
    case "secret.used":
      return [event.name, "to", event.host];
    case "sandbox.created":
    case "sandbox.destroyed":
      return [event.sandboxId, event.isolation];
    case "phase.ended":
      return [Array.isArray(event.steps) && `exit ${event.steps.at(-1)?.exitCode}`];
    case "gate.result":
      return [event.passed ? "passed" : "failed", short(event.commit)];
    default:
      return [event.host, event.path, event.ref, event.branch, short(event.commit), event.error];
  }
}

export function describeEvent(event: StoredEvent, paint: Paint): string {
  const columns = `${event.time.slice(11, 23)} ${event.phase.padEnd(10)}`;
  const details = `${event.type.padEnd(17)} ${detailsOf(event).filter(Boolean).join(" ")}`.trimEnd();
  const denial = event.verdict === "deny" ? ` ${paint("red", "DENIED")} ${escapeLine(String(event.reason))}` : "";
  return `${paint("dim", escapeLine(columns))} ${escapeLine(details)}${denial}`;
}
