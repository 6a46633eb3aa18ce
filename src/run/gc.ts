import { rmSync } from "node:fs";
import { join } from "node:path";
import { createProvisioners } from "../../provisioners/select.js";
import { MayflyError } from "../core/errors.js";
import { acquireLock } from "../core/lock.js";
import type { Places } from "../core/places.js";
import { Journal } from "../evidence/journal.js";
import { asAbandoned, isAbandoned, readJournal, readLastState } from "../evidence/journal-reader.js";
import { listRunFolders, type RunFolder, scratchPath } from "../evidence/store.js";
import { type Swept, sweepCredentials } from "./forge/sweep.js";

export interface Collected {
  /** The sandboxes whose remains were removed. */
  readonly sandboxes: readonly string[];
  /** The runs whose journals now say that their controller was lost. */
  readonly runs: readonly string[];
  /** The forge credentials that were left alive, and what became of each. */
  readonly credentials: readonly Swept[];
}

function hasLostController(run: RunFolder): boolean {
  try {
    return isAbandoned(readLastState(run));
  } catch (error) {
    // Just being made, or damaged: either way not ours to write to.
    if (error instanceof MayflyError) return false;
    throw error;
  }
}

async function closeJournal(run: RunFolder, swept: readonly Swept[]): Promise<void> {
  const last = readLastState(run);
  const open = new Set<string>();
  let { commit, branch, pullRequest } = last.facts;
  for await (const event of readJournal(run.dir, () => {})) {
    if (event.type === "sandbox.created") open.add(String(event.sandboxId));
    if (event.type === "sandbox.destroyed") open.delete(String(event.sandboxId));
    const isWork = event.type === "repo.collected" || (event.type === "repo.pushed" && event.verdict === "allow");
    if (isWork && event.commit !== last.facts.base) commit = String(event.commit);
    if (event.type === "repo.published") branch = String(event.branch);
    if (event.type === "forge.proposed") pullRequest = { number: Number(event.number), url: String(event.url) };
  }
  rmSync(scratchPath(run.dir), { recursive: true, force: true });
  using journal = Journal.reopen(run);
  for (const sandboxId of open) journal.append({ type: "sandbox.destroyed" }, { phase: "controller", sandboxId });
  const own = swept.filter(({ runId }) => runId === run.id);
  for (const { outcome } of own) journal.append(outcome);
  const warnings = [...last.facts.warnings, ...own.map(({ message }) => message)];
  const facts = { ...last.facts, commit, branch, pullRequest, warnings };
  journal.append({ type: "run.state", ...asAbandoned({ ...last, facts }) });
  journal.flush();
}

/** Removes what dead controllers left. Never touches a live run, and keeps every journal and all collected work. */
export async function collectGarbage(places: Places, signal: AbortSignal): Promise<Collected> {
  const abandoned = listRunFolders(places.home, ["runs", "execs"]).filter(hasLostController);
  // First, as a sandbox that cannot be removed must not keep a token alive.
  const credentials = await sweepCredentials(places.home, signal);
  const reaped = await Promise.all(Object.values(createProvisioners(places)).map((each) => each.reap()));
  const runs: string[] = [];
  for (const run of abandoned) {
    await using _lock = await acquireLock(join(run.dir, ".lock"), { signal });
    if (!hasLostController(run)) continue;
    await closeJournal(run, credentials);
    runs.push(run.id);
  }
  return { sandboxes: reaped.flat(), runs, credentials };
}
