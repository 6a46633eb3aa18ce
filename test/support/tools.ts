import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { packagePath } from "../../src/base/places.js";
import { findProgram } from "../../src/base/programs.js";

const POSTGRES = "/usr/lib/postgresql";

/** A program that `make test` installs. Without it a test is skipped, except in CI, where that is a failure. */
export function findTool(name: string): string | undefined {
  const postgres = existsSync(POSTGRES) ? readdirSync(POSTGRES).map((version) => join(POSTGRES, version, "bin")) : [];
  const path =
    [packagePath(".tools/bin"), packagePath(".tools/kubernetes/bin"), ...postgres]
      .map((folder) => join(folder, name))
      .find(existsSync) ?? findProgram(name);
  if (path === undefined && process.env.CI === "true") throw new Error(`${name} is missing. Run \`make test-tools\`.`);
  return path;
}
