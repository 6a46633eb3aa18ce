import { formatBytes } from "../../base/units.js";
import type { StoredEvent } from "../../journal/stored-event.js";
import { actionOf, placeOf, urlOf } from "../../reports/audit/subjects.js";
import { clip, commandLine, counted, formatUsd, numberOf, textOf, textsOf } from "../../reports/audit/values.js";
import { escapeLine } from "../escape.js";
import type { Paint } from "../output.js";

const MAX_OTHER_FIELD_CHARACTERS = 120;
const SHOWN_ELSEWHERE: ReadonlySet<string> = new Set(
  "seq time type runId source phase sandboxId attempt prev verdict reason suggestion".split(" "),
);

const short = (id: unknown) => textOf(id).slice(0, 12);
const labelled = (label: string, value: unknown) => textOf(value) && `${label} ${value}`;
const bytesOf = ({ bytesUp, bytesDown }: StoredEvent) =>
  `↑${formatBytes(numberOf(bytesUp))} ↓${formatBytes(numberOf(bytesDown))}`;

/** For a type with no wording of its own, such as one from a newer Mayfly. */
const fieldsOf = (event: StoredEvent) =>
  Object.entries(event)
    .filter(([name]) => !SHOWN_ELSEWHERE.has(name))
    .map(([name, value]) => {
      const text = typeof value === "string" ? commandLine([value]) : JSON.stringify(value);
      return `${name}=${clip(text, MAX_OTHER_FIELD_CHARACTERS)}`;
    });

function partsOf(event: StoredEvent): unknown[] {
  switch (event.type) {
    case "run.started":
      return [labelled("by", event.user), labelled("on", event.machine)];
    case "run.checkpoint":
      return [labelled("before", (event.progress as { step?: unknown } | null)?.step)];
    case "run.state":
      return [event.state, event.reason];
    case "run.granted":
      return [labelled("task", short(event.taskSha256))];
    case "net.http":
    case "net.pending": {
      const url = `${urlOf(event)}${textOf(event.query) && `?${event.query}`}`;
      return [
        actionOf(event) && `${actionOf(event)}, as`,
        event.method,
        url,
        event.status,
        event.verdict === "allow" && bytesOf(event),
        event.error,
      ];
    }
    case "net.dns":
      return [event.host];
    case "net.connect":
      return [placeOf(event), labelled("by", event.program)];
    case "net.open":
      return [event.protocol, placeOf(event), event.database, labelled("as", event.user), event.error];
    case "net.flow":
    case "net.close":
      return [event.protocol, placeOf(event), bytesOf(event), event.error];
    case "db.statement":
      return [event.host, event.kind, event.statement];
    case "file.read":
    case "file.write":
    case "file.delete":
    case "file.rename": {
      const { change, path, to, target, via, program } = event;
      const [name, ...others] = [path, to ?? target, via].map((each) => textOf(each) && commandLine([textOf(each)]));
      return [change, name, labelled("→", others[0]), labelled("via", others[1]), labelled("by", program)];
    }
    case "process.exec":
      return [commandLine([textOf(event.path), ...textsOf(event.args).slice(1)]), labelled("by", event.program)];
    case "secret.used":
      return [event.name, labelled("to", event.host)];
    case "model.usage":
      return [
        event.model,
        counted(numberOf(event.tokens), "token"),
        formatUsd(numberOf(event.usd)),
        event.estimated && "estimated",
      ];
    case "sandbox.created":
    case "sandbox.destroyed":
      return [event.sandboxId, event.isolation];
    case "phase.ended":
      return [Array.isArray(event.steps) && `exit ${numberOf(event.steps.at(-1)?.exitCode)}`];
    case "gate.result":
    case "base-gate.result":
      return [event.passed ? "passed" : "failed", short(event.commit)];
    case "repo.pushed":
    case "repo.saved":
    case "repo.collected":
    case "repo.refused":
    case "repo.publishing":
    case "repo.published":
      return [event.path, event.ref, event.branch, short(event.commit)];
    default:
      return fieldsOf(event);
  }
}

/** Not yet escaped. */
export const detailsOf = (event: StoredEvent): string =>
  partsOf(event)
    .filter((part) => part && typeof part !== "object")
    .join(" ");

/** One line. `advice` says what would allow it. */
export function describeEvent(event: StoredEvent, paint: Paint, advice?: string): string {
  const columns = `${event.time.slice(11, 23)} ${event.phase.padEnd(10)}`;
  const details = `${event.type.padEnd(17)} ${detailsOf(event)}`.trimEnd();
  const why = `${textOf(event.reason)}${advice ? `; to allow it, ${advice}` : ""}`;
  const denial = event.verdict === "deny" ? ` ${paint("red", "DENIED")} ${escapeLine(why)}` : "";
  return `${paint("dim", escapeLine(columns))} ${escapeLine(details)}${denial}`;
}
