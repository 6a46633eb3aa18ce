// Under an `ask` rule, each message that makes the database run something waits for a person.
import { isUtf8 } from "node:buffer";
import type { NetworkRule } from "../../../../policy/network.js";
import { type Asking, hold, showBytes, tooLargeToShow } from "../../asking.js";
import { MAX_HELD_BYTES, MAX_STATEMENT_BYTES } from "../../limits.js";
import { deny, Refusal } from "../../messages.js";
import type { StreamRecord } from "../stream-record.js";
import type { Header } from "./wire.js";

/** Query, parse, bind, function call and COPY's data. */
const SHOWN_TYPES = "QPBFd";
/** The server tells statements apart by no more of their names. */
const NAME_BYTES = 63;

const malformed = () => new Refusal(deny("a message is malformed"));

/** Gives the bytes before the next NUL, and those after it. */
function cut(bytes: Buffer): [Buffer, Buffer] {
  const end = bytes.indexOf(0);
  if (end < 0) throw malformed();
  return [bytes.subarray(0, end), bytes.subarray(end + 1)];
}

function showParameters(bytes: Buffer): string[] {
  try {
    const formats = bytes.readUInt16BE();
    let at = 2 + 2 * formats + 2;
    return Array.from({ length: bytes.readUInt16BE(at - 2) }, (_, index) => {
      const length = bytes.readInt32BE(at);
      const value = bytes.subarray(at + 4, at + 4 + Math.max(0, length));
      at += 4 + Math.max(0, length);
      if (at > bytes.length) throw malformed();
      const isText = (formats === 0 || bytes.readUInt16BE(formats === 1 ? 2 : 2 + 2 * index) === 0) && isUtf8(value);
      const shown = isText ? JSON.stringify(value.toString()) : `binary ${value.toString("hex")}`;
      return `$${index + 1} = ${length < 0 ? "NULL" : shown}`;
    });
  } catch {
    throw malformed();
  }
}

export class HeldMessages {
  /** A parse can fail, which leaves an earlier statement under its name. So each name has every text that it may stand for. */
  readonly #prepared = new Map<string, Set<string>>();
  /** Those parsed since the last sync. If one of them failed, the server skips the bind too. */
  readonly #justPrepared = new Map<string, string>();
  #keptBytes = 0;

  constructor(
    private readonly asking: Asking,
    private readonly rule: NetworkRule,
    private readonly record: Pick<StreamRecord, "facts" | "session">,
    private readonly signal: AbortSignal,
  ) {}

  /** How much of this message must be read, where that is all of it. */
  bytesToShow({ type, bodyBytes }: Header): number | undefined {
    if (!SHOWN_TYPES.includes(type)) return undefined;
    if (bodyBytes > MAX_HELD_BYTES) throw tooLargeToShow("a message", this.rule);
    return bodyBytes;
  }

  /** Resolves when the message may be sent, and otherwise rejects with a `Refusal`. */
  async admit(type: string, body: Buffer): Promise<void> {
    const [what, shown] = this.#describe(type, body) ?? [];
    if (shown === undefined) return;
    const { facts, session } = this.record;
    const summary = `${what} for postgres://${session.user}@${facts.host}:${facts.port}/${session.database}`;
    const text = [session.settings && `-- The session began with ${JSON.stringify(session.settings)}`, shown]
      .filter(Boolean)
      .join("\n");
    if (text.length > 4 * MAX_HELD_BYTES) throw tooLargeToShow("a statement", this.rule);
    await hold(this.asking, this.rule, { host: facts.host, summary, text }, this.signal);
  }

  #describe(type: string, body: Buffer): [what: string, shown: string] | undefined {
    if (type === "S" || type === "Q" || type === "F") this.#justPrepared.clear();
    if (type === "Q") return ["a statement", showBytes(cut(body)[0])];
    if (type === "d") return ["COPY's data", showBytes(body)];
    if (type === "F")
      return [
        "a call by number",
        `function ${body.readUInt32BE()}, with ${showParameters(body.subarray(4)).join(", ")}`,
      ];
    if (type === "P") return this.#prepare(body);
    if (type !== "B") return undefined;
    const [name, parameters] = cut(cut(body)[1]);
    const key = name.toString("latin1", 0, NAME_BYTES);
    const fresh = this.#justPrepared.get(key);
    const texts = fresh === undefined ? [...(this.#prepared.get(key) ?? [])] : [fresh];
    const statement =
      texts.join("\n-- or, if the server accepted it:\n") || `-- What was prepared as ${JSON.stringify(key)}`;
    return ["a statement", [statement, ...showParameters(parameters)].join("\n")];
  }

  /** Only a bind can run the unnamed statement, so it is shown then. SQL's `EXECUTE` can run any other. */
  #prepare(body: Buffer): [what: string, shown: string] | undefined {
    const [name, rest] = cut(body);
    const [key, text] = [name.toString("latin1", 0, NAME_BYTES), showBytes(cut(rest)[0])];
    const known = this.#prepared.get(key) ?? new Set<string>();
    if (!known.delete(text)) this.#keptBytes += body.length;
    if (this.#keptBytes > MAX_STATEMENT_BYTES)
      throw new Refusal(deny("this session has prepared too much; connect again"));
    this.#prepared.set(key, known.add(text));
    this.#justPrepared.set(key, text);
    return key === "" ? undefined : ["a statement to prepare", `-- As ${JSON.stringify(key)}\n${text}`];
  }
}
