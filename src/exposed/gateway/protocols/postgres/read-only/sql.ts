import { isUtf8 } from "node:buffer";
import type {
  A_Const,
  A_Indirection,
  ColumnRef,
  CopyStmt,
  DefElem,
  FuncCall,
  LockStmt,
  Node,
  ParseResult,
  TransactionStmt,
  VariableSetStmt,
} from "libpg-query";
import { messageOf } from "../../../../../base/errors.js";
import { formatBytes } from "../../../../../base/units.js";
import { objectionToFunction } from "./functions.js";
import { MAX_JUDGED_BYTES, MAX_JUDGED_TOKENS } from "./limits.js";
import { isSafeSetting } from "./settings.js";

/** Why some SQL may not be sent. */
export interface Objection {
  readonly reason: string;
  /** Most likely a slip of the client's, which no grant would mend. */
  readonly isSyntaxError?: boolean;
}

export type JudgeSql = (sql: Buffer) => Objection | undefined;

/** Any other kind of statement is refused, however deep it lies. */
const READING =
  /^(Select|Explain|VariableShow|VariableSet|Transaction|DeclareCursor|Fetch|ClosePortal|Prepare|Execute|Deallocate|Discard|Listen|Unlisten|Copy|Lock)Stmt$/;
const ACCESS_SHARE = 1;
/** The one statement of pg_dump's that sets something without naming it in a constant. */
const PG_DUMP_SETTING =
  /^SELECT set_config\(name, '[a-z, -]*', false\) FROM pg_settings WHERE name = 'restrict_nonsystem_relation_kind'$/;

const wordOf = (node: Node | undefined) => (node && "String" in node ? (node.String.sval ?? "") : "");

function constantOf(node: Node | undefined): string | undefined {
  const { sval, ival }: A_Const = node && "A_Const" in node ? node.A_Const : {};
  return sval ? (sval.sval ?? "") : ival && String(ival.ival ?? 0);
}

const objectionToSetting = (name: string, value: string | undefined) =>
  isSafeSetting(name, value) ? undefined : `${name.toLowerCase()} may not be changed in this way`;

function objectionToCall({ funcname = [], args = [] }: FuncCall): string | undefined {
  const name = wordOf(funcname.at(-1));
  if (name !== "set_config") return objectionToFunction(name);
  const setting = constantOf(args[0]);
  if (setting === undefined) return "set_config must name its setting in a constant";
  return objectionToSetting(setting, constantOf(args[1]));
}

/** `(x).f` and `x.f` both call `f(x)` where there is no such column. */
const objectionToFields = (fields: readonly Node[]) =>
  fields.map((field) => objectionToFunction(wordOf(field))).find(Boolean);

/** By the name under which a node stands in the tree. */
const CHECKS = new Map<string, (node: never) => string | false | undefined>(
  Object.entries({
    FuncCall: objectionToCall,
    ColumnRef: ({ fields = [] }: ColumnRef) => objectionToFields(fields.slice(1)),
    A_Indirection: ({ indirection = [] }: A_Indirection) => objectionToFields(indirection),
    VariableSetStmt: ({ name = "", args = [] }: VariableSetStmt) => objectionToSetting(name, constantOf(args[0])),
    DefElem: ({ defname, arg }: DefElem) =>
      defname === "transaction_read_only" && constantOf(arg) !== "1" && "a transaction may not be READ WRITE",
    TransactionStmt: ({ kind = "TRANS_STMT_BEGIN" }: TransactionStmt) =>
      kind.includes("PREPARE") && "a prepared transaction outlasts the session",
    CopyStmt: ({ is_from, filename }: CopyStmt) => (is_from || filename !== undefined) && "COPY may go only TO STDOUT",
    LockStmt: ({ mode }: LockStmt) => mode !== ACCESS_SHARE && "LOCK may ask only for ACCESS SHARE",
    intoClause: () => "SELECT INTO makes a table",
    lockingClause: () => "FOR UPDATE and FOR SHARE lock rows",
  }),
);

/** `AlterTableStmt` gives `ALTER TABLE`. */
const nameOf = (kind: string) =>
  kind
    .replace(/Stmt$/, "")
    .replace(/(?<=[a-z])(?=[A-Z])/g, " ")
    .toUpperCase();

function objectionToTree(tree: ParseResult): string | undefined {
  // With no recursion, since the sandbox chooses the depth.
  const waiting: object[] = [tree];
  for (let node = waiting.pop(); node; node = waiting.pop()) {
    for (const [kind, child] of Object.entries(node)) {
      if (typeof child !== "object" || child === null) continue;
      if (/^[A-Z]\w*Stmt$/.test(kind) && !READING.test(kind)) return `${nameOf(kind)} does more than read`;
      const objection = CHECKS.get(kind)?.(child as never);
      if (objection) return objection;
      waiting.push(child);
    }
  }
  // The server reports its settings only when a message is done, and a function may have changed them before the commit.
  const isCommit = (node?: Node) =>
    node && "TransactionStmt" in node && node.TransactionStmt.kind === "TRANS_STMT_COMMIT";
  const goesOn = tree.stmts?.slice(0, -1).some(({ stmt }) => isCommit(stmt));
  return goesOn ? "what follows a COMMIT must be sent by itself" : undefined;
}

/** Those in quotes and comments count too, so that no quote that is read otherwise here can hide any. */
const countTokens = (text: string) => text.match(/[\w\u0080-\uffff]+|\S/g)?.length ?? 0;

/** Loads PostgreSQL's own parser. */
export async function loadSqlJudge(): Promise<JudgeSql> {
  const { loadModule, parseSync } = await import("libpg-query");
  await loadModule();
  return (sql) => {
    if (sql.length > MAX_JUDGED_BYTES) {
      return { reason: `a statement over ${formatBytes(MAX_JUDGED_BYTES)} cannot be checked` };
    }
    // No two bytes may become one character, or two dollar quotes that differ would seem to match.
    const text = sql.toString(isUtf8(sql) ? "utf8" : "latin1");
    if (/^[ \t\r\n]*$/.test(text) || PG_DUMP_SETTING.test(text)) return undefined;
    if (countTokens(text) > MAX_JUDGED_TOKENS) {
      const remedy = "pass long lists and values as parameters";
      return {
        reason: `a statement of over ${MAX_JUDGED_TOKENS} words and signs cannot be checked; ${remedy}`,
        isSyntaxError: true,
      };
    }
    let tree: ParseResult;
    try {
      tree = parseSync(text);
    } catch (error) {
      // The parser quotes the rest of the statement, which may hold a password.
      const problem = messageOf(error).replace(/( at or near "\w{1,63}"$)| at or near ".*/s, "$1");
      return { reason: `this cannot be checked: ${problem}`, isSyntaxError: true };
    }
    const reason = objectionToTree(tree);
    return reason === undefined ? undefined : { reason };
  };
}
