import type { Access } from "../../journal/events/index.js";
import type { NETWORK_EVENTS } from "../../journal/events/network.js";
import type { EventOf } from "../../journal/events/table.js";
import { canonicalHost } from "../../policy/hosts.js";
import type { Meaning } from "../../policy/meaning.js";
import { authoritiesOf } from "./canonical.js";
import { MAX_JOURNALLED_CHARACTERS, PENDING_AFTER_MS } from "./limits.js";
import type { Body, Denial, Incoming, Reply } from "./messages.js";
import { redactQuery } from "./query.js";

export type GatewayEvent = EventOf<typeof NETWORK_EVENTS>;

/** Settles once the journal has the event, or cannot keep it. Events keep their order. */
export type SendEvent = (event: GatewayEvent) => unknown;

/** Writes the gateway's events, with every text from outside redacted and cut to size. */
export class Audit {
  /** `onFailure` must stop all traffic: none may flow that cannot be journalled. */
  constructor(
    private readonly record: SendEvent,
    readonly redact: (text: string) => string,
    private readonly onFailure: () => void,
  ) {}

  write(event: GatewayEvent): void {
    this.writeFirst(event).catch(() => {});
  }

  /** For an event without which the action must not go on. */
  async writeFirst(event: GatewayEvent): Promise<void> {
    try {
      await this.record(event);
    } catch {
      // The recorder has already told the run.
      this.onFailure();
      throw new Error("the journal failed");
    }
  }

  cleanDenial({ reason, suggestion }: Denial): Denial {
    // A suggestion that was cut or redacted would not be a rule that anyone can paste.
    const isUsable = suggestion !== undefined && this.clean(suggestion) === suggestion;
    return { verdict: "deny", reason: this.clean(reason), ...(isUsable && { suggestion }) };
  }

  clean(text: string): string {
    const redacted = this.redact(text);
    return redacted.length > MAX_JOURNALLED_CHARACTERS
      ? `${redacted.slice(0, MAX_JOURNALLED_CHARACTERS - 1)}…`
      : redacted;
  }

  refuseConnection(host: string, port: number, reason: string): void {
    this.write({ type: "net.connect", verdict: "deny", host: this.clean(host), port, reason: this.clean(reason) });
  }
}

/** What one request will leave in the journal. */
export class RequestRecord {
  status = 0;
  error: string | undefined;
  fetchedFrom: string | undefined;
  /** Words a denial or a failure as the request's protocol does. */
  errorReply: ((status: number, message: string) => Reply) | undefined;
  readonly #audit: Audit;
  readonly #facts;
  readonly #pendingTimer: NodeJS.Timeout;
  readonly #bytes = { bytesUp: 0, bytesDown: 0 };
  #access: Access = { verdict: "allow" };
  #closed = false;

  constructor(
    audit: Audit,
    { entrance, headers, method, target }: Pick<Incoming, "entrance" | "headers" | "method" | "target">,
  ) {
    const named = (authoritiesOf(headers)[0] ?? entrance.serverName ?? "").replace(/^.*@|:\d*$/g, "");
    const query = /^[^?#]*\?([^#]*)/.exec(target)?.[1];
    this.#audit = audit;
    this.#facts = {
      host: audit.clean(canonicalHost(named) ?? named),
      port: entrance.port,
      method: audit.clean(method),
      urlPath: audit.clean(target.replace(/^https?:\/\/[^/?]*|[?#].*/gis, "")),
      ...(query && { query: audit.clean(redactQuery(audit.redact(query))) }),
      ...({} as { meaning?: Meaning }),
    };
    this.#pendingTimer = setTimeout(() => audit.write({ type: "net.pending", ...this.#facts }), PENDING_AFTER_MS);
  }

  get host(): string {
    return this.#facts.host;
  }

  /** As it will be journalled. */
  get meaning(): Meaning | undefined {
    return this.#facts.meaning;
  }

  note(meaning: Meaning): void {
    const parts = Object.entries(meaning).flatMap(([key, text]) =>
      text === undefined ? [] : [[key, this.#audit.clean(text)]],
    );
    this.#facts.meaning = Object.fromEntries(parts);
  }

  /** Returns the denial as it was journalled. */
  deny(denial: Denial): Denial {
    const cleaned = this.#audit.cleanDenial(denial);
    this.#access = cleaned;
    return cleaned;
  }

  async *count(
    direction: "bytesUp" | "bytesDown",
    body: Body,
    onBytes?: (bytes: number) => void,
  ): AsyncGenerator<Buffer> {
    for await (const chunk of body) {
      this.#bytes[direction] += chunk.length;
      onBytes?.(chunk.length);
      yield chunk;
    }
  }

  /** Writes the event, once. */
  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    clearTimeout(this.#pendingTimer);
    const { status, error, fetchedFrom } = this;
    const outcome = {
      status,
      ...this.#bytes,
      ...(error !== undefined && { error }),
      ...(fetchedFrom && { fetchedFrom }),
    };
    this.#audit.write({ type: "net.http", ...this.#access, ...this.#facts, ...outcome });
  }
}
