// The repository's docs at the base, less all that the file policy hides.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { deadlineSignal } from "../base/deadline.js";
import { countOf } from "../base/units.js";
import type { FilePolicy } from "../policy/files.js";
import { tryGit } from "../repo/git.js";
import { sizeBlobs } from "../repo/objects.js";
import type { Source } from "../repo/source.js";
import { MODE, pathText, type RawPath } from "../repo/trees.js";
import type { Collection, Document } from "./document.js";
import { MAX_DOC_BYTES, MAX_DOCS, MAX_DOCS_BYTES } from "./limits.js";

const DOC =
  /\.(mdx?|markdown|rst|adoc|asciidoc|org)$|(^|\/)(readme|contributing|changelog|changes|hacking|news)(\.txt)?$|(^|\/)(docs?|documentation)\/.*\.txt$/is;
const OTHERS_CODE = /(^|\/)(node_modules|vendor|third_party)\//;
const LFS_POINTER = "version https://git-lfs";
const DATING_TIMEOUT_MS = 2000;

/** What a sandbox is not given of the base. */
export interface Hiding {
  readonly files: Pick<FilePolicy, "decideRead">;
  readonly hiddenPaths: ReadonlySet<RawPath>;
  readonly withheld: ReadonlySet<string>;
}

async function findLastChange(source: Source, path: string, signal: AbortSignal) {
  const git = { gitDir: source.git.gitDir, env: { GIT_LITERAL_PATHSPECS: "1" } };
  const args = ["rev-list", "-1", "--timestamp", "--parents", source.base, "--", path];
  // A date is not worth a wait for a very long history.
  const found = await tryGit(git, args, { signal: deadlineSignal(DATING_TIMEOUT_MS, signal) }).catch(() => undefined);
  const [seconds, commit, parent] = found?.stdout.toString().trim().split(" ") ?? [];
  const date = new Date(Number(seconds) * 1000);
  if (commit === undefined || Number.isNaN(date.getTime())) return {};
  const mayBeOlder = parent === undefined && existsSync(join(source.commonDir, "shallow"));
  return { time: date.toISOString(), ...(mayBeOlder && { mayBeOlder }) };
}

function documentOf(source: Source, path: string, blob: string, signal: AbortSignal): Document {
  let lastChange: ReturnType<typeof findLastChange> | undefined;
  return {
    key: `doc ${blob} ${JSON.stringify(path)}`,
    async read() {
      const bytes = await source.read((reader) => reader.read(blob, "blob"));
      const content = bytes.toString();
      return bytes.includes(0) || content.startsWith(LFS_POINTER) ? [] : [{ kind: "doc", title: path, content }];
    },
    async describe() {
      lastChange ??= findLastChange(source, path, signal);
      return { path, blob, ...(await lastChange) };
    },
  };
}

export async function listDocs(source: Source, hiding: Hiding, signal: AbortSignal): Promise<Collection> {
  const readable = (await source.listBase()).changes
    .flatMap(({ path: raw, after }) => {
      const isFile = after?.mode === MODE.file || after?.mode === MODE.program;
      if (!after || !isFile || !DOC.test(raw) || OTHERS_CODE.test(raw)) return [];
      const path = pathText(raw);
      const isHidden =
        hiding.hiddenPaths.has(raw) ||
        hiding.withheld.has(after.id) ||
        hiding.files.decideRead(path).verdict === "deny";
      return isHidden ? [] : [{ path, blob: after.id, depth: path.split("/").length }];
    })
    // Past a cap, those nearest the root are kept.
    .sort((one, other) => one.depth - other.depth);
  const candidates = readable.slice(0, MAX_DOCS);
  const sizes = await sizeBlobs(source.git, new Set(candidates.map(({ blob }) => blob)), signal);
  let room = MAX_DOCS_BYTES;
  const documents: Document[] = [];
  for (const { path, blob } of candidates) {
    const bytes = sizes.get(blob) ?? Number.POSITIVE_INFINITY;
    if (bytes > Math.min(MAX_DOC_BYTES, room)) continue;
    room -= bytes;
    documents.push(documentOf(source, path, blob, signal));
  }
  const leftOut = readable.length - documents.length;
  return { documents, notes: leftOut > 0 ? [`Left out for size: ${countOf(leftOut, "doc")}.`] : [] };
}
