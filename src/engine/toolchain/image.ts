// Finds or builds an image with what a repository and its task add to it.
import { readFile } from "node:fs/promises";
import coerce from "semver/functions/coerce.js";
import satisfies from "semver/functions/satisfies.js";
import { MayflyError } from "../../base/errors.js";
import type { Builder } from "../../images/builder.js";
import type { Image } from "../../images/image.js";
import { ensureImage, type ImageRequest } from "../../images/store.js";
import { addTools } from "../../images/tools.js";
import { kindOf } from "../../spec/tools/catalog.js";
import type { Additions } from "../../spec/tools/grant.js";

const COMPILER = ["g++", "pkgconf", "python3-dev", "python3-setuptools"];

type Request = ImageRequest & { loadBuilder(): Promise<Builder>; readonly warn?: ((text: string) => void) | undefined };

/** The tools whose version the image's own Debian packages do not meet. */
async function missingFrom({ packageList }: Image, tools: Additions["tools"]) {
  const rows = (await readFile(packageList, "utf8")).split("\n").map((row) => row.split("\t"));
  return tools.filter((tool) => {
    const own = coerce(rows.find(([name]) => name === kindOf(tool).debian)?.[1]?.replace(/^\d+:/, ""));
    return own === null || !(satisfies(own, tool.range) || satisfies(own, tool.asked));
  });
}

function withPackages(request: Request, { packages: named, forAgent = [], compiler }: Additions): Request {
  const name = compiler && request.name === "base" ? "native" : request.name;
  const packages = [
    ...new Set([...named, ...forAgent, ...(compiler && name !== "native" && name !== "rust" ? COMPILER : [])]),
  ].sort();
  if (packages.length === 0) return { ...request, name };
  const custom = new Map([...(request.custom ?? []), [`${name}+packages`, { base: name, packages }]]);
  return { ...request, name: `${name}+packages`, custom };
}

/** Where nothing can be added, a run goes on only if the image as it is has every version that was asked for. */
async function doWithout(image: Image, { tools, packages }: Additions, cause: MayflyError, { warn }: Request) {
  const [missing] = await missingFrom(image, tools);
  const lacking = missing ? `${missing.name} ${missing.range}, for ${missing.origin}` : packages[0];
  if (lacking === undefined) {
    warn?.(`The run has only the tools of the image ${image.name}. ${cause.message}`);
    return image;
  }
  const remedy = `${cause.remedy} Or name an image that has it, and set tools: false.`;
  throw new MayflyError(cause.code, `Could not add ${lacking}. ${cause.message}`, remedy);
}

/** `provided` is the image of a provisioner that makes its own, because this machine cannot. */
export async function findEquippedImage(request: Request, additions: Additions, provided: Image | undefined) {
  const { tools, packages, forAgent = [], compiler } = additions;
  if (tools.length + packages.length + forAgent.length === 0 && !compiler) return provided ?? ensureImage(request);
  if (provided || (process.arch !== "x64" && tools.length > 0)) {
    const message = "Tools are installed only on an x86-64 Linux controller that can run runc.";
    const cause = new MayflyError("image_build_failed", message, "Run Mayfly on one.");
    return doWithout(provided ?? (await ensureImage(request)), additions, cause, request);
  }
  let obstacle: unknown;
  const loadBuilder = () =>
    request.loadBuilder().catch((error: unknown) => {
      obstacle = error;
      throw error;
    });
  try {
    const parent = await ensureImage(withPackages({ ...request, loadBuilder }, additions));
    const missing = await missingFrom(parent, tools);
    // Debian's Node is past its end of life.
    const wanted = tools.filter((tool) => tool.name === "node" || missing.includes(tool));
    return wanted.length === 0 ? parent : await addTools(parent, wanted, { ...request, loadBuilder });
  } catch (error) {
    if (error !== obstacle || !(error instanceof MayflyError)) throw error;
    return doWithout(await ensureImage(request), additions, error, request);
  }
}
