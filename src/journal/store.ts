import { randomInt } from "node:crypto";
import { chmodSync, mkdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";

/** `mayfly exec` is journalled like a run, but kept apart so that it does not crowd `ls`. */
export type RunKind = "runs" | "execs";

export interface RunFolder {
  readonly id: string;
  readonly dir: string;
}

/** Sorts by time of making, and is fit for a branch, a file and a host name. */
export const newRunId = (): string =>
  Date.now().toString(36).padStart(9, "0") +
  randomInt(36 ** 6)
    .toString(36)
    .padStart(6, "0");

export const isRunId = (text: string): boolean => /^[0-9a-z]{15}$/.test(text);

/** The run that a folder is named after, if it lies in a home. A copy elsewhere may have any name. */
export const runIdOf = (dir: string): string | undefined =>
  isRunId(basename(dir)) && /^(runs|execs)$/.test(basename(dirname(dir))) ? basename(dir) : undefined;

export function createRunFolder(home: string, kind: RunKind, id: string): RunFolder {
  const dir = join(home, kind, id);
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  chmodSync(home, 0o700);
  return { id, dir };
}

export const quarantinePath = (dir: string): string => join(dir, "repo.git");
export const scratchPath = (dir: string): string => join(dir, "scratch");
/** Its appearance asks the run's controller to stop. */
export const cancelPath = (dir: string): string => join(dir, "cancel");
/** A file in here gives the run a host, or answers one of its held requests. */
export const ordersPath = (dir: string): string => join(dir, "orders");
