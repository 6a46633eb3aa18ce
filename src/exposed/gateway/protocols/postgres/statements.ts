import { formatBytes } from "../../../../base/units.js";
import type { Audit } from "../../audit.js";
import { MAX_SMALL_MESSAGE_BYTES, MAX_STATEMENT_BYTES, STATEMENT_PART_CHARACTERS } from "../../limits.js";
import { type Denial, deny, Refusal } from "../../messages.js";
import type { StreamRecord } from "../stream-record.js";
import type { HeldMessages } from "./held-messages.js";
import type { ReadOnlyGuard, RefusedMessage } from "./read-only/guard.js";
import { HEADER_BYTES, type Header, type Reader } from "./wire.js";

/** Close, describe, execute, flush, sync, terminate, and the two ends of a COPY. */
const SMALL_TYPES = "CDEHSXcf";
/** Enough of a bind or a function call to hold its names. The rest is data, which streams. */
const NAMES_BYTES = 1024;
/** Only characters that can neither close a comment or a quote nor join expressions, so no SQL can hide in here. */
const PASSWORD_LITERAL = /(\bpassword\s{1,8}')[\w!@#%^&+=./:-]{1,128}'/gi;

interface Statement {
  readonly kind: "query" | "prepare" | "execute" | "call" | "cancel";
  readonly text: string;
  readonly name?: string | undefined;
  readonly denial?: Denial | undefined;
}

/** A long statement takes several events, so that padding cannot push its end out of the journal. */
export async function journalStatement(audit: Audit, { facts }: StreamRecord, given: Statement) {
  const { kind, text, name, denial } = given;
  const access = denial ? audit.cleanDenial(denial) : ({ verdict: "allow" } as const);
  const { host, port, connection } = facts;
  const common = { host, port, connection, kind, ...(name && { name: audit.clean(name) }) };
  const whole = audit.redact(text).replace(PASSWORD_LITERAL, "$1[redacted]'");
  const parts = whole.match(new RegExp(`.{1,${STATEMENT_PART_CHARACTERS}}`, "gsu")) ?? [""];
  for (const [index, statement] of parts.entries()) {
    const position = parts.length > 1 && { part: index + 1, parts: parts.length };
    await audit.writeFirst({ type: "db.statement", ...access, ...common, statement, ...position });
  }
}

/** The client's messages, in pieces. Each has been journalled and paid for by the time that it is yielded. */
export async function* admitMessages(
  reader: Reader,
  audit: Audit,
  record: StreamRecord,
  guard: ReadOnlyGuard | undefined,
  held?: HeldMessages,
): AsyncGenerator<Buffer> {
  while (!(await reader.hasEnded())) {
    const header = await reader.header();
    if (guard) yield* guard.makeWayFor(header.type);
    let start: Buffer;
    let refused: RefusedMessage | undefined;
    try {
      start = await reader.take(held?.bytesToShow(header) ?? bytesToInspect(header));
      const statement = statementIn(header, start);
      await record.spend(statement && statement.kind !== "prepare" ? 1 : 0, HEADER_BYTES + start.length);
      refused = guard?.judge(header.type, start);
      if (!refused) await held?.admit(header.type, start);
      if (statement) await journalStatement(audit, record, { ...statement, denial: refused?.denial });
    } catch (error) {
      if (error instanceof Refusal) journalRefusal(audit, record, error);
      throw error;
    }
    yield refused?.standIn ?? Buffer.concat([header.raw, start]);
    for (let leftBytes = header.bodyBytes - start.length; leftBytes > 0; ) {
      const piece = await reader.some(leftBytes);
      leftBytes -= piece.length;
      await record.spend(0, piece.length);
      if (!refused) yield piece;
    }
  }
}

function journalRefusal(audit: Audit, { facts: { host, port, connection } }: StreamRecord, { denial }: Refusal): void {
  audit.write({
    type: "db.statement",
    ...audit.cleanDenial(denial),
    host,
    port,
    connection,
    kind: "query",
    statement: "",
  });
}

function bytesToInspect({ type, bodyBytes }: Header): number {
  if (type === "d") return 0;
  if (type === "B" || type === "F") return Math.min(bodyBytes, NAMES_BYTES);
  const isStatement = type === "Q" || type === "P";
  if (!isStatement && !SMALL_TYPES.includes(type)) {
    throw new Refusal(deny(`a message of the type ${JSON.stringify(type)} is never allowed`));
  }
  const mostBytes = isStatement ? MAX_STATEMENT_BYTES : MAX_SMALL_MESSAGE_BYTES;
  if (bodyBytes <= mostBytes) return bodyBytes;
  throw new Refusal(deny(`a message is over ${formatBytes(mostBytes)}; send data as parameters or with COPY`));
}

function statementIn({ type }: Header, start: Buffer): Statement | undefined {
  if (!"QPBF".includes(type)) return undefined;
  if (type === "F" && start.length >= 4) return { kind: "call", text: `function ${start.readUInt32BE()}` };
  const [first = "", second, third] = start.toString().split("\0", 3);
  if (type === "Q" && second === "" && third === undefined) return { kind: "query", text: first };
  if (type === "P" && third !== undefined) return { kind: "prepare", text: second ?? "", name: first };
  // A portal runs once, so each run of a prepared statement needs a bind.
  if (type === "B" && third !== undefined) return { kind: "execute", text: "", name: second };
  throw new Refusal(deny("a message is malformed"));
}
