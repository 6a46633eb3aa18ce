import { MayflyError } from "../../base/errors.js";
import { countOf, formatBytes, parseMilliseconds } from "../../base/units.js";
import { type Collected, collectGarbage } from "../../engine/lost-runs.js";
import { loadOperator } from "../../engine/operator.js";
import { sendBacklog } from "../../engine/telemetry/index.js";
import { type Kept, planPruning, type Removal } from "../../ops/retention/index.js";
import { PACK_AFTER_MS, packOldJournals } from "../../ops/retention/pack-journals.js";
import { escapeLine } from "../escape.js";
import { OUR_FAILURE } from "../exit-codes.js";
import type { CommonFlags } from "../flags.js";
import { note, printJson, printLines } from "../output.js";
import { table } from "../views/layout.js";

interface GcFlags extends CommonFlags {
  readonly keep?: string;
  readonly dryRun?: boolean;
}

function parseKeep({ keep, dryRun }: GcFlags): number | undefined {
  if (keep === undefined && !dryRun) return undefined;
  const keepMs = parseMilliseconds(keep ?? "");
  if (keepMs !== undefined) return keepMs;
  const message = keep === undefined ? "--dry-run needs --keep." : `--keep ${keep} is not an age.`;
  throw new MayflyError("bad_arguments", message, "Write an age such as --keep 30d or --keep 12h.");
}

const describeCollected = (collected: Collected) =>
  [
    ...collected.sandboxes.map((id) => `Removed what was left of the sandbox ${id}.`),
    ...collected.runs.map((id) => `Closed the journal of run ${id}, whose controller was lost.`),
    ...collected.credentials.map(({ message }) => message),
    ...collected.leases,
    ...collected.signed.map((id) => `Signed the record of run ${id}.`),
    ...collected.exported.map((id) => `Exported run ${id}.`),
    ...collected.warnings,
  ].map(escapeLine);

function describeSum(removals: readonly Removal[]): string {
  const [runs = 0, execs = 0] = ["run", "exec"].map((kind) => removals.filter((each) => each.kind === kind).length);
  const counts = [countOf(runs, "run"), countOf(execs, "exec"), countOf(removals.length - runs - execs, "cached item")];
  return `${counts.join(", ")} (${formatBytes(removals.reduce((total, { bytes }) => total + bytes, 0))})`;
}

const describeRemovals = (removals: readonly Removal[]) =>
  table(
    removals.map(({ kind, name, lastUsedAt, bytes }) => ["", kind, name, lastUsedAt.slice(0, 10), formatBytes(bytes)]),
  );

const describeKept = ({ kind, name, why }: Kept) => escapeLine(`Keeping the ${kind} ${name}: it ${why}.`);

const describePacking = ({ packed, savedBytes, warnings }: Awaited<ReturnType<typeof packOldJournals>>) => [
  ...(packed.length > 0
    ? [`Packed ${countOf(packed.length, "old journal")}, which saves ${formatBytes(savedBytes)}.`]
    : []),
  ...warnings.map(escapeLine),
];

export async function gc(flags: GcFlags): Promise<number> {
  const keepMs = parseKeep(flags);
  const { dryRun = false } = flags;
  const operator = await loadOperator(flags);
  const { signal } = new AbortController();
  const found = dryRun ? undefined : await collectGarbage(operator, signal);
  const collected = found && { ...found, warnings: [...found.warnings, ...(await sendBacklog(operator, signal))] };
  if (collected && !flags.json) {
    const lines = describeCollected(collected);
    await printLines(lines.length > 0 ? lines : ["Nothing was left behind."]);
  }
  const warnings = [...(collected?.warnings ?? [])];
  let pruning = {};
  if (keepMs !== undefined) {
    const say = async (lines: readonly string[]) => (flags.json ? lines.forEach(note) : printLines(lines));
    const { removals, kept, carryOut } = await planPruning(operator.places, { cutoffMs: Date.now() - keepMs, signal });
    const intent = `${dryRun ? "Would remove" : "Removing"} ${describeSum(removals)}, unused for ${flags.keep}:`;
    await say([
      ...kept.map(describeKept),
      removals.length > 0 ? intent : `Nothing to remove is older than ${flags.keep}.`,
      ...describeRemovals(removals),
    ]);
    if (dryRun) pruning = { wouldRemove: removals, kept };
    else {
      const pruned = await carryOut();
      const done = removals.length > 0 ? [`Removed ${describeSum(pruned.removed)}.`] : [];
      await say([...pruned.kept.map(describeKept), ...pruned.warnings.map(escapeLine), ...done]);
      warnings.push(...pruned.warnings);
      pruning = { removed: pruned.removed, kept: [...kept, ...pruned.kept] };
    }
  }
  const packing = dryRun ? undefined : await packOldJournals(operator.places.home, Date.now() - PACK_AFTER_MS, signal);
  warnings.push(...(packing?.warnings ?? []));
  if (flags.json) await printJson({ ...collected, warnings, ...pruning, packed: packing?.packed });
  else if (packing) await printLines(describePacking(packing));
  return warnings.length > 0 ? OUR_FAILURE : 0;
}
