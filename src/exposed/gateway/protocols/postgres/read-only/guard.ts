import { type Denial, deny, Refusal } from "../../../messages.js";
import { encode, encodeError, stringsIn } from "../wire.js";
import { isSafeSetting, REPORTED_SETTINGS } from "./settings.js";
import type { JudgeSql } from "./sql.js";

/** Goes to the server in place of a refused statement. It fails there, so the transaction fails as the client expects. */
const STAND_IN = "refused_by_mayfly";
const SQL_STATE = { readOnly: "25006", syntax: "42601" } as const;

/** Parse, bind, close, describe and execute, and the replies of which one ends each of them. */
const EXTENDED_TYPES = "PBCDE";
const ANSWER_TYPES = "123TnCIs";
/** Flush, sync and terminate run no statement. */
const IDLE_TYPES = "HSX";

export interface RefusedMessage {
  readonly denial: Denial;
  /** The message to send in its place. */
  readonly standIn: Buffer;
}

/**
 * Keeps one session read-only. It judges each statement, and lets no transaction begin until the server has had the chance
 * to report a changed setting: a function in the database can change one where no parser sees it.
 */
export class ReadOnlyGuard {
  readonly #reported = new Set<string>();
  /** For the server's ReadyForQuery, and whose message asked for it. */
  #awaited: "client" | "gateway" | undefined = "client";
  #unanswered = 0;
  #hasExecuted = false;
  #hasCommitted = false;
  /** After an error, the server skips all up to a sync. */
  #isSkipping = false;
  #error: Buffer | undefined;
  #wake = () => {};

  constructor(
    private readonly judgeSql: JudgeSql,
    /** The rule that would allow a write. */
    private readonly suggestion: string,
    /** Gives the words for the client. */
    private readonly explain: (denial: Denial) => string,
  ) {}

  /** Ends when a message of this type may be sent. What it yields must go to the server meanwhile. */
  async *makeWayFor(type: string): AsyncGenerator<Buffer> {
    await this.#until(() => this.#awaited === undefined);
    if (IDLE_TYPES.includes(type)) return;
    if (this.#unanswered > 0 && (this.#hasExecuted || !EXTENDED_TYPES.includes(type))) {
      yield encode("H");
      await this.#until(() => this.#unanswered === 0);
    }
    this.#hasExecuted = false;
    if (!this.#hasCommitted || this.#isSkipping) return;
    this.#awaited = "gateway";
    yield encode("S");
    await this.#until(() => this.#awaited === undefined);
  }

  /** For a well-formed message, of which `start` has any SQL whole. It, or its stand-in, must then be sent. */
  judge(type: string, start: Buffer): RefusedMessage | undefined {
    if (type === "S" || ("QF".includes(type) && !this.#isSkipping)) this.#awaited = "client";
    if (EXTENDED_TYPES.includes(type) && !this.#isSkipping) this.#unanswered++;
    this.#hasExecuted ||= type === "E";
    if (!"QPF".includes(type)) return undefined;

    const sqlAt = type === "P" ? start.indexOf(0) + 1 : 0;
    const objection =
      type === "F"
        ? { reason: "a function that is called by its number cannot be checked" }
        : this.judgeSql(start.subarray(sqlAt, start.indexOf(0, sqlAt)));
    if (objection === undefined) return undefined;
    const denial = objection.isSyntaxError ? deny(objection.reason) : this.#deny(objection.reason);
    const sqlState = objection.isSyntaxError ? SQL_STATE.syntax : SQL_STATE.readOnly;
    this.#error ??= encodeError("ERROR", sqlState, this.explain(denial));
    const noParameters = Buffer.alloc(2);
    const standIn =
      type === "P" ? encode("P", start.subarray(0, sqlAt), STAND_IN, noParameters) : encode("Q", STAND_IN);
    return { denial, standIn };
  }

  /** Whether `hear` needs the start of such a reply's body. */
  readsBodyOf(type: string): boolean {
    return "SCEZ".includes(type);
  }

  /** Gives what the client gets in place of this reply, if that differs. Throws when the session must end. */
  hear(type: string, start: Buffer): Buffer | undefined {
    let replacement: Buffer | undefined;
    if (ANSWER_TYPES.includes(type) && this.#unanswered > 0) this.#unanswered--;
    if (type === "C") this.#hasCommitted ||= stringsIn(start)[0] === "COMMIT";
    else if (type === "S") this.#hearSetting(stringsIn(start));
    else if (type === "E") {
      this.#isSkipping = true;
      this.#unanswered = 0;
      if (start.includes(STAND_IN)) replacement = this.#error;
    } else if (type === "Z") {
      if (this.#awaited === "gateway") replacement = Buffer.alloc(0);
      this.#hearReady();
    }
    this.#wake();
    return replacement;
  }

  #hearSetting([name = "", value]: string[]): void {
    if (!isSafeSetting(name, value)) throw new Refusal(this.#deny(`${name} is ${value} on the server`));
    if (REPORTED_SETTINGS.includes(name)) this.#reported.add(name);
  }

  #hearReady(): void {
    const missing = REPORTED_SETTINGS.find((name) => !this.#reported.has(name));
    if (missing) throw new Refusal(this.#deny(`the server does not report ${missing}, as PostgreSQL 14 and later do`));
    this.#awaited = this.#error = undefined;
    this.#hasCommitted = this.#isSkipping = false;
    this.#unanswered = 0;
  }

  #deny(why: string): Denial {
    return { ...deny(`this database is read-only, and ${why}`), suggestion: this.suggestion };
  }

  async #until(isMet: () => boolean): Promise<void> {
    while (!isMet()) {
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
  }
}
