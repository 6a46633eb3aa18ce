// The requests that an `ask` rule holds, from the question to its one answer.
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { MayflyError } from "../../base/errors.js";
import { formatDuration } from "../../base/units.js";
import { type EventScope, sha256 } from "../../journal/format.js";
import { writeWhole } from "../../journal/plain-file.js";
import type { RunRecord } from "../record.js";
import { ANSWER_WITHIN_MS, MAX_HELD_REQUESTS, MAX_WAITING_REQUESTS } from "./limits.js";
import { type Person, personOf } from "./orders.js";

export interface HeldRequest {
  /** Its id. */
  readonly request: string;
  readonly host: string;
  readonly summary: string;
  /** All that would be sent, with placeholders for secrets. It came from a sandbox. */
  readonly text: string;
  /** Where the rule was written. */
  readonly origin: string;
  readonly expiresAt: string;
}

type Answer = "approved" | "refused" | "expired" | "withdrawn";
type Settle = (answer: Answer, person?: Person & { readonly order?: string }) => void;
type Run = Pick<RunRecord, "folder" | "record" | "flush" | "redact" | "progress" | "listeners">;

const heldFolder = (dir: string) => join(dir, "held");
export const heldPath = (dir: string, request: string): string => join(heldFolder(dir), `${request}.txt`);

export const notWaiting = (id: string, request: string): MayflyError =>
  new MayflyError(
    "wrong_state",
    `No request ${request} of run ${id} is waiting. It may have been answered or withdrawn, or have expired.`,
    `See those that wait with \`mayfly answer ${id}\`.`,
  );

export class HeldRequests {
  readonly #waiting = new Map<string, { readonly scope: EventScope; readonly settle: Settle }>();
  #count: number;

  constructor(
    private readonly run: Run,
    private readonly withinMs = ANSWER_WITHIN_MS,
  ) {
    const folder = heldFolder(run.folder.dir);
    this.#count = existsSync(folder) ? readdirSync(folder).length : 0;
  }

  /** Gives why it may not be sent, or nothing once a yes is in the journal. */
  async ask(asked: Omit<HeldRequest, "request" | "expiresAt">, scope: EventScope, withdrawn: AbortSignal) {
    if (withdrawn.aborted) return "its client had gone";
    if (this.#waiting.size >= MAX_WAITING_REQUESTS) return `${MAX_WAITING_REQUESTS} requests already wait for a person`;
    if (this.#count >= MAX_HELD_REQUESTS) return `a person has been asked about ${MAX_HELD_REQUESTS} requests already`;
    const held = this.#keep(asked, scope);
    const { answer, by, why } = await this.#awaitAnswer(held, scope, withdrawn);
    if (answer === "refused") return `${by} refused it${why ? `: ${why}` : ""}`;
    if (answer === "withdrawn") return "it was withdrawn before anyone had answered";
    if (answer === "expired")
      return `${held.origin} asks a person, and none answered in ${formatDuration(this.withinMs)}`;
    await this.run.flush();
    return undefined;
  }

  answer(request: string, allow: boolean, person: Parameters<Settle>[1]): void {
    const waiting = this.#waiting.get(request);
    if (!waiting) throw notWaiting(this.run.folder.id, request);
    waiting.settle(allow ? "approved" : "refused", person);
  }

  /** Those that a phase which has ended left waiting. */
  withdraw(scope: EventScope): void {
    for (const each of this.#waiting.values()) if (each.scope === scope) each.settle("withdrawn");
  }

  /** The text is kept beside the journal, which holds no header, query or body and may be exported. */
  #keep(asked: Omit<HeldRequest, "request" | "expiresAt">, scope: EventScope): HeldRequest {
    const { run } = this;
    const { dir } = run.folder;
    let request: string;
    do request = randomBytes(4).toString("hex");
    while (existsSync(heldPath(dir, request)));
    const [text, summary] = [run.redact(asked.text), run.redact(asked.summary)];
    const expiresAt = new Date(Date.now() + this.withinMs).toISOString();
    const facts = { request, host: asked.host, summary, origin: asked.origin, expiresAt };
    this.#count++;
    mkdirSync(heldFolder(dir), { recursive: true, mode: 0o700 });
    writeWhole(heldPath(dir, request), text);
    run.record({ type: "ask.held", ...facts, sha256: sha256(text) }, scope);
    run.progress(`Held for a person: ${summary}. See it with \`mayfly answer ${run.folder.id}\`.`);
    return { ...facts, text };
  }

  #awaitAnswer(held: HeldRequest, scope: EventScope, withdrawn: AbortSignal) {
    const { request, host } = held;
    return new Promise<{ answer: Answer } & Partial<Person>>((resolve, reject) => {
      const over = new AbortController();
      const settle: Settle = (answer, person) => {
        if (!this.#waiting.delete(request)) return;
        clearTimeout(timer);
        over.abort();
        try {
          this.run.record({ type: "ask.answered", request, host, answer, ...person }, scope);
          resolve({ answer, ...person });
        } catch (error) {
          reject(error);
        }
      };
      const timer = setTimeout(settle, this.withinMs, "expired");
      this.#waiting.set(request, { scope, settle });
      withdrawn.addEventListener("abort", () => settle("withdrawn"), { signal: over.signal });
      this.run.listeners.onQuestion?.({ kind: "request", ...held }, over.signal).then((allow) => {
        if (allow !== undefined) settle(allow ? "approved" : "refused", personOf());
      }, reject);
    });
  }
}
