import { userInfo } from "node:os";
import * as z from "zod";
import { MayflyError } from "../../base/errors.js";
import type { CheckResult } from "../../engine/check.js";
import { exitCodeOf, type RunResult } from "../../journal/result.js";
import type { Frozen } from "../../ops/freeze.js";
import * as replies from "../../server/api-replies.js";
import { type FreezeFlags, printFrozen, printLifted, sinceMsOf } from "../commands/freeze.js";
import { splitBudget } from "../commands/resume.js";
import type { Flags } from "../commands/run.js";
import { type CommonFlags, type TaskFlags, taskOptionsOf } from "../flags.js";
import { painterFor, printJson, printLines } from "../output.js";
import { describeCheck } from "../views/grant.js";
import { watchLive } from "../views/live.js";
import { summarise } from "../views/summary.js";
import { Client, resultSchema, runPath } from "./client.js";
import { followRun } from "./follow.js";
import { refuseFlags } from "./local-only.js";
import { describeTask } from "./task.js";

/** A run's folder is of no use to someone on another machine. */
export const withPage = (client: Client, result: RunResult): RunResult => ({
  ...result,
  dir: `${client.url}/runs/${result.id}`,
});

async function printResult(client: Client, result: RunResult, flags: Flags): Promise<number> {
  if (flags.json) await printJson(result);
  else await printLines(summarise(withPage(client, result), painterFor(process.stdout)));
  return exitCodeOf(result);
}

async function startAndFollow(path: string, body: object, flags: Flags): Promise<number> {
  const client = await Client.open();
  const { id } = await client.ask(path, replies.started, { body });
  const result = await followRun(client, id, flags.quiet ? {} : watchLive(flags.verbose ?? process.stderr.isTTY));
  if (!flags.quiet && !flags.json) await printLines([""]);
  return printResult(client, result, flags);
}

export async function run(task: string | undefined, flags: Flags & TaskFlags): Promise<number> {
  refuseFlags(flags, "provisioner", "dirty", "unpushed", "requestId", "queue");
  return startAndFollow("/api/runs", await describeTask(task, flags), flags);
}

export async function check(task: string | undefined, flags: Flags & TaskFlags): Promise<void> {
  refuseFlags(flags, "provisioner");
  const body = await describeTask(task, flags);
  const result = (await (await Client.open()).ask("/api/check", replies.anyObject, { body })) as unknown as CheckResult;
  await (flags.json ? printJson(result) : printLines(describeCheck(result, painterFor(process.stdout))));
}

export function continueRun(id: string, flags: Flags & TaskFlags): Promise<number> {
  refuseFlags(flags, "provisioner", "repo", "unpushed");
  return startAndFollow(runPath(id, "/continue"), { prompt: taskOptionsOf(flags).prompt ?? "" }, flags);
}

export function resume(id: string, flags: Flags & { budget?: string[]; newImage?: boolean }): Promise<number> {
  refuseFlags(flags, "provisioner", "repo");
  const budget = Object.fromEntries((flags.budget ?? []).map(splitBudget));
  return startAndFollow(runPath(id, "/resume"), { budget, newImage: flags.newImage }, flags);
}

/** Read only by a server that one person has, which knows no names. */
export const ownName = (): string => userInfo().username;

const decide =
  (verdict: "approve" | "reject") =>
  async (reference: string, flags: Flags & { commit?: string; reason?: string }): Promise<number> => {
    refuseFlags(flags, "repo");
    const client = await Client.open();
    const { id, state, approval } = await client.readRun(reference);
    if (state !== "awaiting_approval" || approval === undefined)
      throw new MayflyError(
        "wrong_state",
        `Cannot ${verdict} run ${id}: it is ${state}.`,
        `See \`mayfly show ${id}\`.`,
      );
    const { commit: wanted = approval.commit, reason } = flags;
    if (wanted.length < 7 || !approval.commit.startsWith(wanted)) {
      const message = `The request is for the commit ${approval.commit}, not ${wanted}.`;
      throw new MayflyError("wrong_state", message, "Look at it again with `mayfly show`.");
    }
    const body = { commit: approval.commit, reason, by: ownName() };
    return printResult(client, await client.ask(runPath(id, `/${verdict}`), resultSchema, { body }), flags);
  };
export const approve = decide("approve");
export const reject = decide("reject");

export async function kill(id: string, flags: CommonFlags): Promise<void> {
  const client = await Client.open();
  const schema = z.union([resultSchema, z.object({ withdrawn: z.string() })]);
  const result = await client.ask(runPath(id, "/stop"), schema, { body: {} });
  if (!("withdrawn" in result)) await printResult(client, result, flags);
  else await (flags.json ? printJson(result) : printLines([`Run ${id} was waiting, and will not start.`]));
}

export async function freeze(flags: FreezeFlags): Promise<number> {
  const client = await Client.open();
  if (flags.lift) {
    const { wasFrozen } = await client.ask("/api/freeze/lift", z.object({ wasFrozen: z.boolean() }), { body: {} });
    return printLifted(wasFrozen, flags);
  }
  const body = { reason: flags.reason, sinceMs: sinceMsOf(flags) };
  return printFrozen((await client.ask("/api/freeze", replies.anyObject, { body })) as unknown as Frozen, flags);
}
