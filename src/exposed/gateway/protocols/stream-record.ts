import { messageOf } from "../../../base/errors.js";
import type { Audit } from "../audit.js";
import { FLOW_EVERY_MS } from "../limits.js";
import type { StreamTarget } from "../listeners.js";
import { type Denial, Refusal } from "../messages.js";
import type { TrafficMeter } from "../traffic.js";
import { spend } from "../traffic.js";

export interface StreamFacts extends StreamTarget {
  readonly port: number;
  readonly connection: number;
}

interface Session {
  database?: string;
  user?: string;
  settings?: string;
}

export const explainDenial = ({ reason, suggestion }: Denial): string =>
  `Mayfly denied this: ${reason}.${suggestion ? ` To allow it, ${suggestion}.` : ""}`;

/** What one connection of a stream protocol leaves in the journal and takes from the budget. */
export class StreamRecord {
  /** Filled in as it becomes known, before the connection is opened. */
  readonly session: Session = {};
  readonly #bytes = { bytesUp: 0, bytesDown: 0 };
  #flowTimer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(
    readonly facts: StreamFacts,
    private readonly audit: Audit,
    private readonly traffic: TrafficMeter | undefined,
  ) {}

  /** Await it before sending. It rejects with a `Refusal` when the budget does not allow that. */
  async spend(requests: number, bytesUp: number): Promise<void> {
    await spend(this.traffic, requests, bytesUp);
    this.#bytes.bytesUp += bytesUp;
  }

  received(bytesDown: number): void {
    this.#bytes.bytesDown += bytesDown;
  }

  /** Await it once the host has answered, and before it is sent anything of the sandbox's. */
  async opened(): Promise<void> {
    let journalledBytes = 0;
    // A killed controller writes no `net.close`.
    this.#flowTimer = setInterval(() => {
      const totalBytes = this.#bytes.bytesUp + this.#bytes.bytesDown;
      if (totalBytes > journalledBytes) this.audit.write({ type: "net.flow", ...this.facts, ...this.#bytes });
      journalledBytes = totalBytes;
    }, FLOW_EVERY_MS);
    await this.audit.writeFirst({ type: "net.open", verdict: "allow", ...this.facts, ...this.session });
  }

  /** Writes the last event, once. Returns what a client may be told of a failure. */
  close(failure?: unknown): string | undefined {
    if (this.#closed) return undefined;
    this.#closed = true;
    clearInterval(this.#flowTimer);
    const denial: Denial | undefined = failure instanceof Refusal ? this.audit.cleanDenial(failure.denial) : undefined;
    const error = failure === undefined ? undefined : this.audit.clean(messageOf(failure));
    const outcome = error === undefined ? {} : { error };
    if (this.#flowTimer) this.audit.write({ type: "net.close", ...this.facts, ...this.#bytes, ...outcome });
    else {
      const access = denial ?? ({ verdict: "allow", ...outcome } as const);
      this.audit.write({ type: "net.open", ...access, ...this.facts, ...this.session });
    }
    if (denial === undefined) return error && `Mayfly allows ${this.facts.host}, but ${error}.`;
    return explainDenial(denial);
  }
}
