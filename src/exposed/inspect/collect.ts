import { isDeepStrictEqual } from "node:util";
import type { RunScript } from "../../repo/agent-work.js";
import type { Collection } from "../../repo/answers.js";
import { OverCap, overCap } from "../../repo/limits.js";
import { ObjectReader, sizeBlobs } from "../../repo/objects.js";
import { blobsIn, isAttributesFile, isBlob, pathText, type RawPath } from "../../repo/trees.js";
import { fetchObjects, fetchTwinsOfHiddenFiles } from "./fetch-work.js";
import { keepSideAreas } from "./kept-work.js";
import { LfsFetcher } from "./lfs.js";
import { blobsOf, readNewCommits } from "./new-commits.js";
import { placeOnBase, replayCommits } from "./replay.js";
import { CommitWriter } from "./rewrite.js";
import { editsOf, isFromSetup, NESTED_REPOSITORY, sortChanges, tooLarge } from "./sort-changes.js";
import type { Store } from "./store.js";
import { type SetupChanges, type Survey, surveyWork, withoutPhantomChanges } from "./survey.js";
import { createAllowance, type PackAllowance } from "./vet-pack.js";

/** Where the work is over a cap, it is tried again with files of at most this share of the usual size. */
const SMALL_SHARE = 1 / 48;

interface CollectOptions {
  readonly setupChanges: SetupChanges | undefined;
  readonly message: string;
}

/** Brings out what one sandbox holds, again and again. Its caps span all of those times. */
export class Collector {
  readonly #lfs: LfsFetcher;
  #maxFileBytes: number;
  #allowance: PackAllowance;
  #last: { readonly survey: Survey; readonly collection: Collection } | undefined;

  constructor(
    private readonly store: Store,
    private readonly options: CollectOptions,
  ) {
    this.#lfs = new LfsFetcher(store);
    this.#maxFileBytes = store.limits.uncommittedBytes;
    this.#allowance = createAllowance(store.limits);
  }

  /** Rejects with a `Refusal` where the sandbox is at fault. */
  async collect(runScript: RunScript, signal: AbortSignal): Promise<Collection> {
    const { store, options } = this;
    const survey = await surveyWork(runScript, store, options.setupChanges);
    if (this.#last && isDeepStrictEqual(survey, this.#last.survey)) return this.#last.collection;
    const collection = await this.#bringOut(runScript, survey, signal).catch((error: unknown) => {
      this.#last = undefined;
      if (!(error instanceof OverCap) || this.#maxFileBytes < store.limits.uncommittedBytes) throw error;
      this.#maxFileBytes = Math.floor(this.#maxFileBytes * SMALL_SHARE);
      this.#allowance = createAllowance(store.limits);
      return this.#bringOut(runScript, survey, signal);
    });
    this.#last = { survey, collection };
    return collection;
  }

  async #fetch(runScript: RunScript, head: string, blobs: readonly string[], signal: AbortSignal): Promise<void> {
    const { store } = this;
    const had = this.#last?.survey.head;
    const present = await sizeBlobs({ gitDir: store.gitDir }, new Set(had ? blobs : []), signal);
    const commits = head === store.start || head === had ? [] : [head, ...(had ? [`^${had}`] : [])];
    const objects = [...commits, ...blobs.filter((id) => !present.has(id))];
    if (objects.length === 0) return;
    await fetchObjects(
      runScript,
      store,
      { objects, maxFileBytes: this.#maxFileBytes, allowance: this.#allowance },
      signal,
    );
  }

  async #bringOut(runScript: RunScript, survey: Survey, signal: AbortSignal): Promise<Collection> {
    const { store } = this;
    const { start, givenListing, limits } = store;
    const setup = this.options.setupChanges;
    const hasAttributes = givenListing.changes.some(({ path }) => isAttributesFile(path));
    const changes = hasAttributes ? await withoutPhantomChanges(runScript, survey.changes, limits) : survey.changes;
    const sorted = sortChanges(store, { ...survey, changes: [...changes] }, setup, this.#maxFileBytes);
    if (sorted.taken.length > limits.changedPaths) throw overCap("changed paths", limits.changedPaths);
    const work =
      survey.head === start && sorted.taken.length === 0
        ? { commit: start, tree: store.startTree, wasMoved: false, undone: [], tooLarge: [] }
        : await this.#commit(runScript, survey.head, sorted.taken, signal);

    const kept = await keepSideAreas(store, survey.sideAreas, {
      setup,
      maxFileBytes: this.#maxFileBytes,
      workTree: work.tree,
      fetchBlobs: (ids) => this.#fetch(runScript, start, ids, signal),
      signal,
    });
    const dropped = [
      ...survey.nested.map((path) => ({ path: pathText(path), reason: NESTED_REPOSITORY })),
      ...work.tooLarge.map((path) => ({ path: pathText(path), reason: tooLarge(this.#maxFileBytes) })),
      ...sorted.dropped.filter(({ path }) => !survey.nested.includes(`${path}/`)),
    ];
    const left = new Set([...sorted.fromSetup, ...work.undone.filter((path) => setup?.changes.has(path))]);
    const { commit, wasMoved } = work;
    const [ignored, leftFromSetup] = [survey.ignored.map(pathText), [...left].sort().map(pathText)];
    return { commit, unfinished: survey.unfinished, wasMoved, kept, dropped, ignored, leftFromSetup };
  }

  /** Takes the agent's commits, and commits the uncommitted changes on top of them. */
  async #commit(runScript: RunScript, head: string, taken: Survey["changes"], signal: AbortSignal) {
    const { store } = this;
    const { setupChanges: setup, message } = this.options;
    const git = { gitDir: store.gitDir };
    const fetching = this.#fetch(runScript, head, blobsIn(taken), signal);
    fetching.catch(() => {});
    // It starts while the sandbox packs, and looks for no pack until it is asked for an object.
    await using reader = new ObjectReader(git, signal);
    await fetching;
    const tip = await placeOnBase(store, reader, head, signal);
    const commits = await readNewCommits(store, reader, tip);
    const changed = [...commits.flatMap(({ changes }) => changes), ...taken];
    await fetchTwinsOfHiddenFiles(runScript, store, changed, signal);
    const mayHaveLfs = store.usesLfs || changed.some(({ path }) => isAttributesFile(path));
    if (mayHaveLfs) await this.#lfs.fetch(runScript, changed, signal);
    const arrived = await sizeBlobs(git, blobsOf(commits), signal);

    const writer = new CommitWriter(store, reader);
    const large = new Set<RawPath>();
    const last = await replayCommits(store, writer, commits, {
      undo(change, current) {
        const { path, after } = change;
        // `git commit -a` sweeps up what setup changed.
        if (isFromSetup(setup, change)) return { entry: setup?.changes.get(path)?.before };
        if (!isBlob(after) || arrived.has(after.id) || store.withheld.has(after.id)) return undefined;
        large.add(path);
        return { entry: current };
      },
    });
    const edits = editsOf(taken);
    const tree =
      edits.size === 0 ? last.tree : await writer.edit(last.originalTree, new Map([...last.undone, ...edits]));
    const commit = tree === last.tree ? last.id : writer.commit(tree, last.id, message);
    await writer.save(signal);
    const undone = [...last.undone.keys()].filter((path) => !edits.has(path));
    return { commit, tree, wasMoved: tip !== head && commits.length > 0, undone, tooLarge: [...large] };
  }
}
