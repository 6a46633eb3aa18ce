import type { RunResult } from "../../journal/result.js";
import type { RunFolder } from "../../journal/store.js";
import type { Operator } from "../operator.js";
import { exportRun, queueExport } from "./index.js";

/** The ways by which a run's record leaves the machine. A fleet's worker sees to them itself once the run has ended. */
export async function outletsOf(config: Operator["config"], isOfFleet: boolean) {
  const telemetry = config.telemetry && (await import("../telemetry/index.js"));
  return {
    queueExport(operator: Operator, run: RunFolder): void {
      if (!isOfFleet) queueExport(operator, run);
      telemetry?.followRun(operator, run);
    },
    async exportRun(operator: Operator, result: RunResult, signal: AbortSignal): Promise<RunResult> {
      if (isOfFleet) return result;
      const [exported, warning] = await Promise.all([
        exportRun(operator, result, signal),
        telemetry?.finishRun(operator, result.id),
      ]);
      return warning ? { ...exported, warnings: [...exported.warnings, warning] } : exported;
    },
  };
}
