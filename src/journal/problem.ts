export type ProblemCode =
  | "receipt_missing"
  | "receipt_malformed"
  | "receipt_changed"
  | "untrusted_key"
  | "newer_version"
  | "journal_unreadable"
  | "journal_foreign"
  | "journal_torn"
  | "journal_changed"
  | "journal_cut"
  | "journal_extended"
  | "journal_reordered"
  | "file_changed"
  | "file_missing"
  | "file_added"
  | "claim_mismatch"
  | "wrong_run"
  | "wrong_commit"
  | "not_passed"
  | "wrong_base"
  | "wrong_task"
  | "wrong_policy"
  | "wrong_gate"
  | "not_approved"
  | "weak_isolation";

/** One thing that is wrong with a record. The message may quote the record, so escape it before showing it. */
export interface Problem {
  readonly code: ProblemCode;
  readonly message: string;
}

/** Past this many, a record is not read further. */
export const MAX_PROBLEMS = 20;

const MAX_QUOTED_CHARS = 200;

export function quoted(value: unknown): string {
  const text = JSON.stringify(value) ?? "nothing";
  return text.length > MAX_QUOTED_CHARS ? `${text.slice(0, MAX_QUOTED_CHARS)}…` : text;
}
