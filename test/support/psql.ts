import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { findTool } from "./tools.js";

/** Gives a sandbox's shell `psql`, from the files of `packPsql`. */
export const PSQL = 'install client/ld.so client/psql ~; psql() { ~/ld.so --library-path client ~/psql -XAtw "$@"; }';

/** The base image has no psql, so the repository brings this machine's, with its libraries and their loader. */
export function packPsql() {
  const psql = findTool("psql")!;
  const libraries = execFileSync("ldd", [psql], { encoding: "utf8" }).match(/\/\S+/g)!;
  const nameOf = (path: string) => (basename(path).startsWith("ld-") ? "ld.so" : basename(path));
  return Object.fromEntries([psql, ...libraries].map((path) => [`client/${nameOf(path)}`, readFileSync(path)]));
}
