// A journal's events as OpenTelemetry's log records and spans. Every id follows from the journal, so whatever is sent
// twice has the same one.
import { hostname } from "node:os";
import {
  type Attributes,
  type HrTime,
  type SpanContext,
  SpanKind,
  SpanStatusCode,
  TraceFlags,
} from "@opentelemetry/api";
import type { OTLPLogExporter } from "@opentelemetry/exporter-logs-otlp-proto";
import type { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { mayflyVersion } from "../../base/version.js";
import { typedEvent } from "../../journal/events/known.js";
import { type JournalEvent, sha256 } from "../../journal/format.js";
import { readLastState } from "../../journal/reader.js";
import { attributesOf, eventAttributes, modelAttributes, operationOf, runAttributes } from "./attributes.js";
import type { Translate } from "./follower.js";
import { type Item, isEnding } from "./outbox.js";

export type LogRecord = Parameters<OTLPLogExporter["export"]>[0][number];
export type Span = Parameters<OTLPTraceExporter["export"]>[0][number];

const INFO = { severityNumber: 9, severityText: "INFO" };
const WARN = { severityNumber: 13, severityText: "WARN" };
const version = mayflyVersion();
const SOURCE = {
  resource: resourceFromAttributes({ "service.name": "mayfly", "service.version": version, "host.name": hostname() }),
  instrumentationScope: { name: "mayfly", version },
  droppedAttributesCount: 0,
};

const hrTimeOf = (ms: number): HrTime => [Math.floor(ms / 1000), (Math.floor(ms) % 1000) * 1e6];

/** One trace to a run, with a root for its start and for each resume. */
const contextOf = ({ id, start }: Item, key = "root"): SpanContext => ({
  traceId: sha256(id).slice(0, 32),
  spanId: sha256(`${id} ${start} ${key}`).slice(0, 16),
  traceFlags: TraceFlags.SAMPLED,
});

export function logsOf(item: Item): Translate<LogRecord> {
  const ofRun = runAttributes(item.id, readLastState(item).facts);
  return (event, line) => {
    const hrTime = hrTimeOf(Date.parse(event.time));
    const attributes = { ...ofRun, ...eventAttributes(event), "log.record.uid": sha256(line) };
    const severity = event.verdict === "deny" ? WARN : INFO;
    const record = { hrTime, hrTimeObserved: hrTime, eventName: `mayfly.${event.type}`, body: line.toString() };
    return [{ ...SOURCE, ...severity, ...record, spanContext: contextOf(item), attributes }];
  };
}

interface OpenSpan {
  readonly name: string;
  readonly context: SpanContext;
  readonly parent?: SpanContext;
  readonly startMs: number;
  readonly kind?: SpanKind;
  readonly attributes?: Attributes;
}

export function spansOf(item: Item): Translate<Span> {
  const { facts } = readLastState(item);
  const ofRun = runAttributes(item.id, facts);
  const root = contextOf(item);
  const open = new Map<string, OpenSpan>();
  let startMs: number | undefined;

  const end = (span: OpenSpan, endMs: number, more: Attributes = {}, error?: string): Span => ({
    ...SOURCE,
    name: span.name,
    kind: span.kind ?? SpanKind.INTERNAL,
    spanContext: () => span.context,
    ...(span.parent && { parentSpanContext: span.parent }),
    ...{ startTime: hrTimeOf(span.startMs), endTime: hrTimeOf(endMs), duration: hrTimeOf(endMs - span.startMs) },
    status: { code: error ? SpanStatusCode.ERROR : SpanStatusCode.UNSET },
    attributes: { ...ofRun, ...span.attributes, ...more, ...(error && { "error.type": error }) },
    ...{ links: [], events: [], ended: true, droppedEventsCount: 0, droppedLinksCount: 0 },
  });

  function translate(event: JournalEvent, nowMs: number): Span[] {
    const fresh = { context: contextOf(item, event.prev), parent: root, startMs: nowMs };
    const phase = `${event.sandboxId} ${event.phase}`;
    const take = (key: string) => {
      const span = open.get(key);
      open.delete(key);
      return span;
    };
    switch (event.type) {
      case "run.timed":
        return [end({ ...fresh, name: `stage ${event.stage}`, startMs: nowMs - event.durationMs }, nowMs)];
      case "phase.began": {
        const isAgent = ["planner", "agent", "evaluator"].includes(event.phase);
        const agent = event.phase === "agent" ? (facts.agent ?? "command") : event.phase;
        const ofAgent = isAgent && { "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent };
        const attributes = attributesOf({ ...ofAgent, "mayfly.phase": event.phase, "mayfly.attempt": event.attempt });
        open.set(phase, { ...fresh, name: isAgent ? `invoke_agent ${agent}` : `phase ${event.phase}`, attributes });
        return [];
      }
      case "phase.ended": {
        const [span, failed] = [take(phase), event.steps.find(({ exitCode }) => exitCode !== 0)];
        return span ? [end(span, nowMs, {}, failed && `exit_${failed.exitCode}`)] : [];
      }
      case "model.reserved":
      case "model.usage": {
        const key = `${phase} ${event.call}`;
        const call = {
          ...(take(key) ?? { ...fresh, parent: open.get(phase)?.context ?? root }),
          ...{
            name: `${operationOf(event)} ${event.model}`,
            kind: SpanKind.CLIENT,
            attributes: modelAttributes(event),
          },
        };
        if (event.type === "model.usage") return [end(call, nowMs)];
        open.set(key, call);
        return [];
      }
      case "run.state": {
        const { state, reason, facts: last } = event;
        const outcome = attributesOf({
          ...{ "gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": facts.name },
          ...{ "mayfly.run.state": state, "mayfly.run.reason": reason, "mayfly.run.usd": last.spend.usd },
          ...{ "vcs.ref.head.name": last.branch, "vcs.ref.head.revision": last.commit },
          "mayfly.run.decided_by": last.approval?.decision?.by,
        });
        const whole = { name: `invoke_workflow ${facts.name}`, context: root, startMs: startMs ?? nowMs };
        const error = state === "completed" || state === "awaiting_approval" ? undefined : (reason ?? "error");
        return [
          ...[...open.values()].map((span) => end(span, nowMs, {}, "interrupted")),
          end(whole, nowMs, outcome, error),
        ];
      }
      default:
        return [];
    }
  }

  return (stored) => {
    const nowMs = Date.parse(stored.time);
    startMs ??= nowMs;
    const matters =
      stored.source === "controller" && (isEnding(stored) || /^(run\.timed|phase\.|model\.)/.test(stored.type));
    const event = matters ? typedEvent(stored) : undefined;
    return event ? translate(event, nowMs) : [];
  };
}
