import { readResult } from "../journal/reader.js";
import { listLoops } from "../loops/index.js";
import type { RunSummary } from "../reports/listing/index.js";
import { listedFolder } from "../reports/listing/run-names.js";
import type { Notification } from "./notifier.js";
import type { RunControl } from "./run-control.js";

function notificationOf(
  home: string,
  { id, name, state, reason, resumes, startedAt, endedAt }: RunSummary,
): Notification {
  return {
    kind: state === "blocked" ? "blocked" : "awaiting_approval",
    key: `run ${id} ${reason} ${resumes}`,
    at: endedAt ?? startedAt,
    name,
    run: id,
    readDetail: () => readResult(listedFolder(home, id)).message ?? "",
  };
}

/** All that need a person now, whichever process or machine ran them. */
export async function findNotifications(control: RunControl): Promise<Notification[]> {
  const { places } = control.options;
  const { runs } = await control.listRuns({ states: ["awaiting_approval", "blocked"] });
  const pauses = listLoops(places, { turns: 0 }).flatMap((loop): Notification[] => {
    if (loop.state === "broken" || loop.paused?.by !== "failures") return [];
    const { at, reason } = loop.paused;
    return [{ kind: "loop_paused", key: `loop ${loop.name} ${at}`, at, name: loop.name, readDetail: () => reason }];
  });
  return [...pauses, ...runs.map((run) => notificationOf(places.home, run))];
}
