import { MayflyError } from "../base/errors.js";
import { tryGit } from "./git.js";
import type { Source } from "./source.js";

/** For a repository on this machine; a forge is asked in its own way. Git cannot have both `a` and `a/b`. */
export async function refuseIfTaken({ git, transport }: Source, branch: string, signal: AbortSignal): Promise<void> {
  if (transport && !transport.isOnThisMachine) return;
  const list = transport ? ["ls-remote", "--heads", "--end-of-options", transport.url] : ["show-ref", "--heads"];
  const { stdout } = await tryGit({ ...git, ...transport?.context }, list, { signal });
  const other = [...stdout.toString().matchAll(/\srefs\/heads\/(.+)/g)]
    .map(([, name]) => `${name}`)
    .find((name) => `${name}/`.startsWith(`${branch}/`) || branch.startsWith(`${name}/`));
  if (other === undefined) return;
  const problem = other === branch ? "exists, and a new run never moves one" : `is in the way of ${branch}`;
  const remedy = `Rename or remove it, or choose another publish.branch, such as one with {id}.`;
  throw new MayflyError("bad_config", `The run could not publish. The branch ${other} ${problem}.`, remedy);
}
