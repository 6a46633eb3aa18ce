import { deadlineSignal } from "../base/deadline.js";
import { readKeptText } from "../journal/kept-text.js";
import type { KeptText } from "../journal/result.js";
import type { Guest } from "../sandbox/guest.js";
import { AGENT_HOME } from "../sandbox/layout.js";
import type { Plan } from "./plan.js";
import type { RunRecord } from "./record.js";

const MAX_HANDOVER_BYTES = 64 * 1024;
const MAX_DOCUMENT_BYTES = 1024 * 1024;
/** A process that swaps the file for a pipe cannot exist by then, but the wait is bounded even so. */
const READ_TIMEOUT_MS = 60_000;

/** Texts that pass from one sandbox to a later one. All are untrusted. */
export type HandoverName = "plan" | "notes" | "feedback" | "verdict" | "event" | "toolchain" | FollowUpText | AgentFile;
type FollowUpText = "brief" | "comments";

export const maxBytesOf = (name: HandoverName): number =>
  name === "report" || name === "event" ? MAX_DOCUMENT_BYTES : MAX_HANDOVER_BYTES;

export const guestPathOf = (name: HandoverName): string => `${AGENT_HOME}/mayfly-${name}.txt`;

/** Read as the agent's user, so that a symlink leads to nothing that it could not read itself. */
export async function readFromGuest(guest: Guest, name: HandoverName, signal: AbortSignal): Promise<Buffer> {
  const path = guestPathOf(name);
  const script = `[ ! -f ${path} ] || head -c ${maxBytesOf(name) + 1} ${path}`;
  const deadline = deadlineSignal(READ_TIMEOUT_MS, signal);
  return (await guest.runScript(script, { user: "onlooker", signal: deadline })).stdout;
}

/** Named by content, so that no later text overwrites one that a checkpoint names. */
export const keptAs = (name: HandoverName, sha256: string): KeptText => ({
  file: `handover/${name}-${sha256.slice(0, 16)}.txt`,
  sha256,
});

/** The text that was last kept under this name, or nothing. */
export function readHandover({ folder, position }: Pick<RunRecord, "folder" | "position">, name: HandoverName): string {
  const hash = position.handover[name];
  return hash === undefined ? "" : readKeptText(folder.dir, keptAs(name, hash));
}

/** What an agent may write for the controller, beside its commits and notes. */
export type AgentFile = "report" | "memory" | "labels";

/** A task with a trigger gets an empty memory when it is run by hand, so that its agent works alike. */
export function agentFilesOf({ task: { value }, isReport, loop }: Plan): AgentFile[] {
  return [
    (isReport || value.outputs?.includes("comment")) && "report",
    (loop !== undefined || value.trigger !== undefined) && "memory",
    value.outputs?.includes("label") && "labels",
  ].filter((name): name is AgentFile => typeof name === "string");
}

/** Whether the run has any text for agent-files.ts to show or collect. */
export const hasAgentFiles = (plan: Plan): boolean => plan.event !== undefined || agentFilesOf(plan).length > 0;
