// The runs that an operator has struck. They are kept apart from the index, so that deleting that lifts no strike.
import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { errnoOf } from "../base/errors.js";
import { writeWhole } from "../journal/plain-file.js";
import { forgetTexts } from "./folders.js";

const folderOf = (home: string) => join(home, "struck");

export function listStruck(home: string): string[] {
  try {
    return readdirSync(folderOf(home));
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return [];
    throw error;
  }
}

/** Only the file's name counts. `note` is for a person. */
export function strike(home: string, id: string, note: string): void {
  mkdirSync(folderOf(home), { recursive: true, mode: 0o700 });
  writeWhole(join(folderOf(home), id), `${note}\n`);
  forgetTexts(home);
}

export const liftStrike = (home: string, id: string): void => rmSync(join(folderOf(home), id), { force: true });
