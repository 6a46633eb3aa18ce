// OpenTelemetry's names. Those under gen_ai are not stable there yet, so they are pinned here.
import type { Attributes } from "@opentelemetry/api";
import type { JournalEvent } from "../../journal/format.js";
import type { RunFacts } from "../../journal/result.js";
import type { StoredEvent } from "../../journal/stored-event.js";
import type { Meaning } from "../../policy/meaning.js";
import { providerOf } from "../../policy/model-providers.js";

/** Leaves out what is absent, and whatever a stored event has in a shape that no attribute can take. */
export const attributesOf = (given: Readonly<Record<string, unknown>>): Attributes =>
  Object.fromEntries(
    Object.entries(given).filter(([, value]) => ["string", "number", "boolean"].includes(typeof value)),
  ) as Attributes;

export const runAttributes = (id: string, { name, repository, startedBy, loop }: RunFacts): Attributes =>
  attributesOf({
    "mayfly.run.id": id,
    "mayfly.run.name": name,
    "mayfly.loop": loop,
    "vcs.repository.url.full": repository,
    "user.name": startedBy?.name,
    "user.id": startedBy?.subject,
  });

const meaningAttributes = ({ protocol, action, resource, scope, name }: Partial<Meaning>) => ({
  ...{ "mayfly.api.protocol": protocol, "mayfly.api.action": action, "mayfly.api.resource": resource },
  ...{ "mayfly.api.scope": scope, "mayfly.api.name": name },
  "mcp.method.name": protocol === "mcp" ? action : undefined,
  "gen_ai.tool.name": protocol === "mcp" && action === "tools/call" ? name : undefined,
});

export const eventAttributes = (event: StoredEvent): Attributes =>
  attributesOf({
    "mayfly.event.seq": event.seq,
    "mayfly.event.source": event.source,
    "mayfly.phase": event.phase,
    "mayfly.verdict": event.verdict,
    "server.address": event.host,
    "server.port": event.port,
    "http.request.method": event.type.startsWith("net.") ? event.method : undefined,
    "http.response.status_code": event.status || undefined,
    "url.path": event.urlPath,
    "file.path": /^(file|process|repo)\./.test(event.type) ? event.path : undefined,
    "process.executable.path": event.program,
    "db.query.text": event.statement || undefined,
    ...meaningAttributes(Object(event.meaning)),
  });

export type ModelCall = Extract<JournalEvent, { type: "model.reserved" | "model.usage" }>;

export const operationOf = ({ model }: ModelCall): string =>
  /^(models\/)?gemini/.test(model) ? "generate_content" : "chat";

export function modelAttributes(call: ModelCall): Attributes {
  const usage = call.type === "model.usage" ? call : undefined;
  const { parts } = usage ?? {};
  const written = parts && parts.cacheWrite + parts.cacheWrite1h;
  return attributesOf({
    "gen_ai.operation.name": operationOf(call),
    "gen_ai.provider.name": providerOf(call.host),
    "gen_ai.request.model": call.model,
    // There, input includes what was cached.
    "gen_ai.usage.input_tokens": parts && parts.input + parts.cacheRead + (written ?? 0),
    "gen_ai.usage.output_tokens": parts?.output,
    "gen_ai.usage.cache_read.input_tokens": parts?.cacheRead,
    "gen_ai.usage.cache_creation.input_tokens": written,
    "server.address": call.host,
    "mayfly.cost.usd": call.usd,
    "mayfly.cost.estimated": usage?.estimated ?? true,
  });
}
