import { isAbsolute } from "node:path";
import { tryGit } from "./git.js";
import { parseRepoUrl, type RemoteLocation } from "./location.js";

/** Where the user's checkout was cloned from, if that is somewhere that Mayfly could reach. */
export async function findOrigin(root: string): Promise<RemoteLocation | undefined> {
  const { ok, stdout } = await tryGit({ asOperator: true }, ["-C", root, "config", "--get", "remote.origin.url"], {});
  const url = stdout.toString().trim();
  try {
    return ok ? parseRepoUrl(url.includes(":") || isAbsolute(url) ? url : `${root}/${url}`) : undefined;
  } catch {
    return undefined;
  }
}
