import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** In a home. It has an empty file for each run that was ever carried on, so that a listing need check no other old run. */
export const REOPENED = "reopened";

/** Call it before a journal that had ended grows again. */
export function noteReopened(home: string, id: string): void {
  mkdirSync(join(home, REOPENED), { recursive: true, mode: 0o700 });
  writeFileSync(join(home, REOPENED, id), "", { mode: 0o600 });
}
