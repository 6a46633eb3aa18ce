import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { findProgram } from "../../src/core/programs.js";

export const ALLOW_USER_NAMESPACES =
  "Check that the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone are above 0, that kernel.apparmor_restrict_unprivileged_userns is 0, and that util-linux is 2.38 or later.";

/** Without root, `mmdebstrap` needs one too, so no image can then be built on this machine. */
export async function lacksUserNamespaces(): Promise<boolean> {
  const unshare = findProgram("unshare");
  if (process.geteuid?.() === 0 || unshare === undefined) return false;
  return promisify(execFile)(unshare, ["--user", "--map-root-user", "--mount", "true"]).then(
    () => false,
    () => true,
  );
}
