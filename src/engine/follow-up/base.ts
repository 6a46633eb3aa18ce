import type { Job } from "../job.js";

/** Once the work has merged the base branch, that is what it is compared with, and what its receipt names. */
export function pinBase({ run, quarantine: { lineage } }: Job, hasMerged: boolean): void {
  const base = hasMerged ? lineage?.target : lineage?.fork;
  if (base === run.facts.base) return;
  run.record({ type: "run.pinned", base });
  run.checkpoint();
}
