import { ObjectReader } from "./objects.js";
import type { Source } from "./source.js";
import { isBlob, pathText } from "./trees.js";

const REGISTRY_SETTINGS = /(^|\/)\.(npmrc|yarnrc(\.yml)?)$/;
/** A value that is written out, where most such files name a variable. */
const LITERAL_LOGIN = /(_authToken|_auth|_password|npmAuthToken|npmAuthIdent)["']?[ \t]*[=: ][ \t]*["']?[^\s"'$]/;

/** Settings that installs need, and that are hidden only where they hold a login. */
export async function findCredentialFiles(source: Source, signal: AbortSignal): Promise<string[]> {
  const candidates = (await source.listBase()).changes.filter(({ path }) => REGISTRY_SETTINGS.test(path));
  if (candidates.length === 0) return [];
  await using reader = new ObjectReader(source.git, signal);
  const found: string[] = [];
  for (const { path, after } of candidates) {
    if (isBlob(after) && LITERAL_LOGIN.test((await reader.read(after.id, "blob")).toString()))
      found.push(pathText(path));
  }
  return found;
}
