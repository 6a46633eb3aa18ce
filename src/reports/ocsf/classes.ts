// Which of OCSF's classes each event belongs to, and the attributes of that class.
import { isIP } from "node:net";
import { posix } from "node:path";
import type { JournalEvent } from "../../journal/format.js";
import { canonicalHost } from "../../policy/hosts.js";
import { providerOf } from "../../policy/model-providers.js";

export const CLASS_NAMES = {
  1001: "File System Activity",
  1007: "Process Activity",
  2004: "Detection Finding",
  4001: "Network Activity",
  4002: "HTTP Activity",
  4003: "DNS Activity",
  6003: "API Activity",
  6005: "Datastore Activity",
} as const;

export const OTHER = 99;

export interface Classified {
  readonly class_uid: keyof typeof CLASS_NAMES;
  readonly activity_id: number;
  readonly [attribute: string]: unknown;
}

/** Their activities count from 1, in this order. */
const HTTP_METHODS = ["CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "POST", "PUT", "TRACE", "PATCH"];
/** Create, read, update and delete, by the verb of Kubernetes, of an MCP method or of an AWS action. */
const API_VERBS = [
  /^(create|put|upload|copy|run)/,
  /^(get|list|watch|read|describe|head|discover)/,
  /^(update|patch|modify|set)/,
  /^(delete|remove|terminate)/,
];

const activityAt = (index: number) => (index < 0 ? OTHER : index + 1);
const fileAt = (path: string, type_id = 0) => ({ name: posix.basename(path) || path, path, type_id });

/** A sandbox chose the name, and OCSF's `hostname` takes only a real one. */
const endpointOf = ({ host, port }: { host: string; port?: number }) => ({
  ...(isIP(host) ? { ip: host } : canonicalHost(host) && !host.includes("_") ? { hostname: host } : { name: host }),
  port,
});

const trafficOf = (event: JournalEvent) =>
  "bytesUp" in event ? { bytes_out: event.bytesUp, bytes_in: event.bytesDown } : undefined;

function classifyRequest(event: Extract<JournalEvent, { type: "net.http" | "net.pending" }>): Classified {
  const { method, urlPath, query, meaning } = event;
  const dst_endpoint = endpointOf(event);
  const url = {
    hostname: "hostname" in dst_endpoint ? event.host : undefined,
    port: event.port,
    path: urlPath,
    query_string: query,
  };
  const shared = {
    dst_endpoint,
    http_request: { http_method: HTTP_METHODS.includes(method) ? method : undefined, url },
    http_response: event.type === "net.http" && event.status > 0 ? { code: event.status } : undefined,
  };
  if (meaning === undefined)
    return {
      class_uid: 4002,
      activity_id: activityAt(HTTP_METHODS.indexOf(method)),
      ...shared,
      traffic: trafficOf(event),
    };
  const { protocol, action, resource, scope, name } = meaning;
  const verb = action.replace(/^.*[:/]/, "").toLowerCase();
  const named = name ?? resource;
  return {
    class_uid: 6003,
    activity_id: activityAt(API_VERBS.findIndex((pattern) => pattern.test(verb))),
    ...shared,
    api: { operation: action, service: { name: protocol } },
    resources: named === undefined ? undefined : [{ name: named, type: name && resource, namespace: scope }],
  };
}

const finding = (event: JournalEvent, title: string, desc: string): Classified => ({
  class_uid: 2004,
  activity_id: 1,
  severity_id: 3,
  finding_info: { uid: `${event.runId}:${event.seq}`, title, desc },
});

/** Gives nothing for what Mayfly itself did, which is an operation of its own API. */
export function classify(event: JournalEvent): Classified | undefined {
  switch (event.type) {
    case "file.read":
    case "file.delete":
      return { class_uid: 1001, activity_id: event.type === "file.read" ? 2 : 4, file: fileAt(event.path) };
    case "file.write": {
      const activity_id = event.change === undefined ? 3 : event.change === "mode" ? 7 : 1;
      const type = event.change === "mkdir" ? 2 : event.change === "symlink" ? 7 : 0;
      return { class_uid: 1001, activity_id, file: fileAt(event.path, type) };
    }
    case "file.rename":
      return { class_uid: 1001, activity_id: 5, file: fileAt(event.path), file_result: fileAt(event.to) };
    case "process.exec": {
      const file = fileAt(event.path);
      const process = { uid: `${event.runId}:${event.seq}`, name: file.name, file, cmd_line: event.args.join(" ") };
      return { class_uid: 1007, activity_id: 1, process };
    }
    case "net.dns":
      return "hostname" in endpointOf(event)
        ? { class_uid: 4003, activity_id: 1, query: { hostname: event.host } }
        : { class_uid: 4003, activity_id: 1 };
    case "net.http":
    case "net.pending":
      return classifyRequest(event);
    case "net.connect":
    case "net.open": {
      const activity_id = event.verdict === "deny" ? 5 : "error" in event && event.error ? 4 : 1;
      return { class_uid: 4001, activity_id, dst_endpoint: endpointOf(event) };
    }
    case "net.flow":
    case "net.close": {
      const activity_id = event.type === "net.flow" ? 6 : 2;
      return { class_uid: 4001, activity_id, dst_endpoint: endpointOf(event), cumulative_traffic: trafficOf(event) };
    }
    case "db.statement":
      return {
        ...{ class_uid: 6005, activity_id: 4, dst_endpoint: endpointOf(event) },
        database: { uid: `${event.host}:${event.port}`, type_id: 1 },
        query_info: { name: event.name ?? event.kind, query_string: event.statement },
      };
    case "model.usage": {
      const { parts, model, host, tokens } = event;
      const prompt_tokens = parts && parts.input + parts.cacheRead + parts.cacheWrite + parts.cacheWrite1h;
      const service = { name: providerOf(host) };
      return {
        ...{ class_uid: 6003, activity_id: 1, dst_endpoint: endpointOf(event) },
        api: { operation: "model.call", service },
        ai_model: { name: model, ai_provider: service.name },
        message_context: { service, prompt_tokens, completion_tokens: parts?.output, total_tokens: tokens },
      };
    }
    case "repo.refused":
      return finding(event, `A change was refused${event.path ? `: ${event.path}` : ""}`, event.reason);
    case "check.result": {
      const reasons = event.violations.map(({ path, reason }) => (path ? `${path}: ${reason}` : reason));
      return event.passed ? undefined : finding(event, "The agent's commits failed the check", reasons.join("\n"));
    }
    default:
      return undefined;
  }
}
