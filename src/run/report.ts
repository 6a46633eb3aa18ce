import { buildModel, type ReportModel } from "../evidence/report/model.js";
import { quarantinePath, type RunFolder } from "../evidence/store.js";
import { streamDiff } from "../repo/diff.js";
import { TRACE_BLIND_SPOTS } from "../sandbox/trace/blind-spots.js";

/** What `renderReport` needs, from a run's folder alone. */
export const loadReportModel = (run: RunFolder): Promise<ReportModel> =>
  buildModel(run, (commits) => streamDiff({ folder: quarantinePath(run.dir), ...commits }), TRACE_BLIND_SPOTS);
