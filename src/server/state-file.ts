import { existsSync, readFileSync } from "node:fs";
import type * as z from "zod";
import { MayflyError } from "../base/errors.js";
import { parseJson } from "../base/json.js";

/** Gives nothing if there is no such file. `loss` says what deleting it would mean. */
export function readStateFile<Schema extends z.ZodType>(path: string, schema: Schema, loss: string) {
  if (!existsSync(path)) return undefined;
  const { data } = schema.safeParse(parseJson(readFileSync(path, "utf8")));
  if (data !== undefined) return data;
  const remedy = `If a newer Mayfly wrote it, upgrade. Otherwise delete it, which ${loss}.`;
  throw new MayflyError("serve_failed", `${path} cannot be read.`, remedy);
}
