import { accessSync, constants } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { MayflyError } from "./errors.js";

/** An ordinary user's PATH often lacks these, though the programs in them work for any user. */
const SYSTEM_FOLDERS = ["/usr/sbin", "/sbin"];

export function findProgram(name: string): string | undefined {
  // A relative entry would let the repository that we stand in supply the program.
  const folders = [...(process.env.PATH ?? "").split(delimiter), ...SYSTEM_FOLDERS].filter(isAbsolute);
  return folders.map((folder) => join(folder, name)).find(isExecutable);
}

export function requireProgram(name: string, debianPackage: string): string {
  const path = findProgram(name);
  if (path !== undefined) return path;
  throw new MayflyError(
    "missing_program",
    `The program ${name} is not installed.`,
    `Install the package ${debianPackage}, such as with \`sudo apt-get install ${debianPackage}\`, or run \`make setup\`.`,
  );
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
