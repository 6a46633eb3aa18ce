import type { Source } from "../../repo/source.js";
import type { Plan } from "../plan.js";

const TELLING_FILE =
  /^(package\.json|\.nvmrc|\.\w+-versions?|go\.mod|rust-toolchain|setup\.py|Makefile)$|\.(toml|gyp)$|^CMake/;

/** False where nothing is to be added to the image, so that such a run loads none of the code for it. */
export async function mayNeedTools({ task: { value }, roles }: Plan, source: Source): Promise<boolean> {
  const packages = value.packages || Object.values(roles).some((role) => role?.preset?.packages.length);
  const isAsked = value.tools || packages || /\bnp[mx] /.test([value.setup, value.gate].join());
  return Boolean(isAsked) || [...(await source.listRoot()).keys()].some((name) => TELLING_FILE.test(name));
}
