import type { Guest } from "../sandbox/guest.js";
import { GATEWAY_ADDRESS, WORKSPACE } from "../sandbox/layout.js";
import { asLines } from "./git.js";
import { type ArchiveFile, packFiles, runWithArchive } from "./guest-git.js";
import { branchOf } from "./location.js";
import type { Quarantine } from "./quarantine.js";
import { shellScript } from "./scripts.js";
import type { WorkPack } from "./staging.js";
import { isAttributesFile, type RawPath } from "./trees.js";

/** Privileged, so that no project's test wants it. */
export const ORIGIN_PORT = 941;
const ORIGIN_URL = `git://${GATEWAY_ADDRESS}:${ORIGIN_PORT}/origin`;
const PACKS = ".git/objects/pack";
export const LOAD = "load-workspace.sh";

export const keptRef = (index: number): string => `refs/kept/${index + 1}`;

export interface LoadOptions {
  /** The base, or a commit that has passed `checkCommits`. */
  readonly commit: string;
  /** What the workspace holds already: a layer, or an earlier load of the base. See `reachesOtherFiles`. */
  readonly has?: "layer" | "copied layer" | "base" | undefined;
  readonly lock: boolean;
  /** Whether `origin` will be served. Otherwise a fetch is from the workspace's own branches. */
  readonly hasOrigin?: boolean;
  /** Beside those that `files.protect` names. */
  readonly alsoLocked?: readonly RawPath[] | undefined;
  /** Commits to offer beside it, each under its `keptRef`. */
  readonly kept?: readonly string[] | undefined;
  /** The processes that write the files. The default is one for each core. */
  readonly workers?: number;
  readonly signal: AbortSignal;
}

export async function sendRepository(
  guest: Guest,
  quarantine: Quarantine,
  script: string,
  options: Pick<LoadOptions, "commit" | "has" | "kept" | "hasOrigin" | "signal">,
) {
  const { commit, has, kept = [], signal } = options;
  const work = await quarantine.staging.pack(commit, signal, kept);
  const files = [
    describeConfig(quarantine, options.hasOrigin ?? true),
    ...describeRefs(quarantine, commit),
    ...kept.flatMap((id, index) =>
      work.kept.includes(id) ? [{ name: `.git/${keptRef(index)}`, content: `${id}\n` }] : [],
    ),
    ...(has === "base" ? [] : packFiles(quarantine.basePacks, PACKS)),
    ...workFiles(work),
    ...((has === undefined && quarantine.extras?.files) || []),
  ];
  if (quarantine.hiddenPaths.size > 0) {
    files.push(...(await import("./hidden-files.js")).filesForHiding(quarantine, work, PACKS));
  }
  await runWithArchive(guest, "load the repository into the sandbox", script, files, signal);
}

/** The one way in which a commit reaches a workspace. Nothing untrusted may have run in the sandbox yet. */
export async function loadWorkspace(guest: Guest, quarantine: Quarantine, options: LoadOptions): Promise<void> {
  const { has, lock, alsoLocked = [], workers = 0, signal } = options;
  const script = shellScript(LOAD, has === "copied layer" ? "load-copy" : "load", workers);
  await sendRepository(guest, quarantine, script, options);
  if (has === undefined) await quarantine.extras?.loadSubmodules(guest, signal);
  if (lock && (quarantine.files.locksAny || alsoLocked.length > 0))
    await (await import("./lock-files.js")).lockProtectedFiles(guest, quarantine, options);
}

/** Whether a change to these paths alters others in a checkout. A workspace from before it must then not be loaded over. */
export const reachesOtherFiles = ({ extras }: Quarantine, paths: readonly RawPath[]): boolean =>
  paths.some(isAttributesFile) || Boolean(extras?.isTouched(paths));

const workFiles = ({ path, lfs }: WorkPack): ArchiveFile[] => [
  ...(path ? [{ name: `${PACKS}/pack-work.pack`, path }] : []),
  ...(lfs.length > 0 ? [{ name: ".git/new-lfs", content: asLines(lfs.map(({ oid, blob }) => `${oid} ${blob}`)) }] : []),
];

export function describeConfig(
  { branch, hiddenPaths }: Pick<Quarantine, "branch" | "hiddenPaths">,
  hasOrigin: boolean,
) {
  const quoted = (text: string) => `"${text.replaceAll('"', '\\"')}"`;
  const config = `[core]
	repositoryformatversion = 0
	filemode = true
	logAllRefUpdates = true
	sparseCheckout = ${hiddenPaths.size > 0}
	sparseCheckoutCone = false
[gc]
	auto = 0
[lfs]
	url = file://${WORKSPACE}/.git
	skipDownloadErrors = true
[push]
	default = current
[remote "origin"]
	url = ${hasOrigin ? ORIGIN_URL : `${WORKSPACE}/.git\n\tpushurl = ${ORIGIN_URL}`}
	fetch = +refs/heads/*:refs/remotes/origin/*
[branch ${quoted(branch)}]
	remote = origin
	merge = ${quoted(`refs/heads/${branch}`)}
`;
  return { name: ".git/config", content: config };
}

function describeRefs({ base, branch, baseBranch, shallow, ...others }: Quarantine, commit: string): ArchiveFile[] {
  const refsOf = (name: string, id: string) => [`${id} refs/heads/${name}`, `${id} refs/remotes/origin/${name}`];
  const refs = [...refsOf(branch, commit), ...(baseBranch ? refsOf(baseBranch, others.lineage?.target ?? base) : [])];
  for (const { ref, id } of others.refs)
    refs.push(...(branchOf(ref) ? refsOf(branchOf(ref) ?? "", id) : [`${id} ${ref}`]));
  return [
    { name: ".git/HEAD", content: `ref: refs/heads/${branch}\n` },
    { name: ".git/BASE_HEAD", content: `${commit}\n` },
    { name: ".git/packed-refs", content: asLines(refs) },
    ...(shallow.length > 0 ? [{ name: ".git/shallow", content: asLines(shallow) }] : []),
  ];
}
