import { mkdtemp, realpath, rename, rm, symlink } from "node:fs/promises";
import { basename, join } from "node:path";
import type { Progress } from "../core/events.js";
import { acquireLock, type LockOptions } from "../core/lock.js";
import {
  describeBuild,
  imagesFolder,
  leaseBuild,
  linkTo,
  listCurrentBuilds,
  readBuild,
  removeUnusedBuilds,
} from "./builds.js";
import type { Image } from "./image.js";
import { loadRecipe, type Recipe } from "./recipe.js";

export { listRecipes } from "./recipe.js";

export interface ImageRequest {
  readonly cache: string;
  readonly name: string;
  /** An older image is built again, so that security updates arrive. */
  readonly maxAgeMs: number;
  readonly force?: boolean;
  /** The URL of a Debian archive, whose security archive is at `URL-security`. The default is `mmdebstrap`'s. */
  readonly mirror?: string | undefined;
  readonly progress: Progress;
  readonly signal: AbortSignal;
  readonly now?: () => Date;
}

/** Builds the image unless the cache has it. Its files stay for as long as this process lives, even if it is removed. */
export async function ensureImage(request: ImageRequest): Promise<Image> {
  const { cache, name, maxAgeMs, force, progress, signal, now = () => new Date() } = request;
  const recipe = loadRecipe(name);
  const link = linkTo(cache, name, recipe.hash);
  const isFresh = (image: Image) => now().getTime() - image.builtAt.getTime() < maxAgeMs;
  const takeCached = async () => {
    const image = force ? undefined : await readBuild(link);
    if (image === undefined || !isFresh(image)) return undefined;
    await leaseBuild(image.folder);
    // A removal unlinks first and looks for leases after, so a link that still stands means that ours will be seen.
    return (await readBuild(link))?.folder === image.folder ? image : undefined;
  };

  const cached = await takeCached();
  if (cached) return cached;
  await using _lock = await lockImages(cache, { signal, onWait: () => progress("Waiting for another image build") });
  const builtMeanwhile = await takeCached();
  if (builtMeanwhile) return builtMeanwhile;

  progress(`Building the image ${name}, which takes a minute or two`);
  const image = await build(recipe, link, { ...request, now });
  await unlinkImages(cache, (other) => other.name === name && other.folder !== image.folder && !isFresh(other));
  return image;
}

/** Newest first. */
export async function listImages(cache: string): Promise<Image[]> {
  return (await listCurrentBuilds(cache)).sort((a, b) => b.builtAt.getTime() - a.builtAt.getTime());
}

/** Returns what it removed. The files of an image that is in use stay until a later build or removal. */
export async function removeImage(cache: string, name: string): Promise<Image[]> {
  await using _lock = await lockImages(cache, { signal: new AbortController().signal });
  return await unlinkImages(cache, (image) => image.name === name);
}

const lockImages = (cache: string, options: LockOptions) => acquireLock(join(imagesFolder(cache), "lock"), options);

async function build(recipe: Recipe, link: string, request: ImageRequest & { now: () => Date }): Promise<Image> {
  const { buildImage } = await import("./build.js");
  const { name, hash: recipeHash } = recipe;
  const folder = await realpath(await mkdtemp(`${link}.`));
  try {
    await leaseBuild(folder);
    const progress = (step: string) => request.progress(`Image ${name}: ${step}`);
    const digest = await buildImage(recipe, folder, { ...request, progress });
    const image = await describeBuild(folder, { name, recipeHash, digest, builtAt: request.now() });
    const newLink = join(folder, "link");
    await symlink(basename(folder), newLink);
    await rename(newLink, link);
    return image;
  } catch (error) {
    await rm(folder, { recursive: true, force: true });
    throw error;
  }
}

async function unlinkImages(cache: string, isUnwanted: (image: Image) => boolean): Promise<Image[]> {
  const unwanted = (await listCurrentBuilds(cache)).filter(isUnwanted);
  for (const { name, recipeHash } of unwanted) await rm(linkTo(cache, name, recipeHash), { force: true });
  await removeUnusedBuilds(cache);
  return unwanted;
}
