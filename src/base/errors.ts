/** Faults in what the user gave us. They are found before any sandbox is made. */
const INPUT_CODES = [
  "bad_arguments",
  "bad_task",
  "bad_config",
  "bad_repository",
  "above_ceiling",
  "repository_not_allowed",
  "unknown_secret",
  "secret_not_allowed",
  "untrusted_task",
  "credential_in_prompt",
  "unpushed_commits",
  "secret_unavailable",
  "unknown_image",
  "unknown_run",
  "run_exists",
  "bad_loop",
  "unknown_loop",
  "bad_key",
  "wrong_state",
  "second_person_required",
  "record_changed",
  "world_changed",
  "frozen",
] as const;

export const ERROR_CODES = [
  ...INPUT_CODES,
  "missing_program",
  "provisioner_unavailable",
  "image_build_failed",
  "sandbox_failed",
  "sandbox_lost",
  "cleanup_failed",
  "preset_failed",
  "fetch_failed",
  "git_failed",
  "forge_failed",
  "vault_failed",
  "trace_failed",
  "serve_failed",
  "fleet_unavailable",
  "store_failed",
  "lease_lost",
  "publish_refused",
  "limit_exceeded",
  "evidence_failed",
  "unreadable_journal",
  "disk_full",
  "cancelled",
  "child_failed",
  "internal",
] as const;
export type ErrorCode = (typeof ERROR_CODES)[number];

export interface ErrorReport {
  readonly code: string;
  readonly message: string;
  readonly remedy: string;
}

/** Tells a script what happened and a person what to do. A denial or a red gate is a value instead. */
export class MayflyError extends Error {
  override readonly name = "MayflyError";

  constructor(
    readonly code: ErrorCode,
    message: string,
    readonly remedy: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }

  get isInputError(): boolean {
    return INPUT_CODES.some((code) => code === this.code);
  }

  toJSON(): ErrorReport {
    return { code: this.code, message: this.message, remedy: this.remedy };
  }
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** The `code` of a system error, such as `ENOENT`. */
export const errnoOf = (error: unknown): string | undefined =>
  error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;

/** A step's error first, then those of the clean-ups that also failed under `await using`. */
export function unwindErrors(error: unknown): unknown[] {
  if (error instanceof Error && "suppressed" in error && "error" in error) {
    return [...unwindErrors(error.suppressed), ...unwindErrors(error.error)];
  }
  return [error];
}

/** Whether a clean-up failed, so that a sandbox may still exist. */
export const isLeak = (error: unknown): boolean =>
  unwindErrors(error).some((each) => each instanceof MayflyError && each.code === "cleanup_failed");

export function toMayflyError(error: unknown): MayflyError {
  if (error instanceof MayflyError) return error;
  const [first, ...later] = unwindErrors(error);
  if (later.length > 0) {
    const { code, message, remedy } = toMayflyError(first);
    return new MayflyError(code, `${message} Then: ${later.map(messageOf).join(" ")}`, remedy, { cause: error });
  }
  if (errnoOf(error) === "ENOSPC" || errnoOf(error) === "EDQUOT") {
    const remedy = "Free some space, or move MAYFLY_HOME and MAYFLY_CACHE to a larger disk.";
    return new MayflyError("disk_full", `The disk is full: ${messageOf(error)}`, remedy, { cause: error });
  }
  const remedy = "Run `mayfly doctor`. If it finds nothing, run again with MAYFLY_LOG=debug and report the output.";
  return new MayflyError("internal", messageOf(error), remedy, { cause: error });
}
