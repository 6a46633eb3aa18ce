// Gives a run a host, or answers one of its held requests, from any process.
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { MayflyError } from "../../base/errors.js";
import type { NetworkList } from "../../journal/events/grants.js";
import { type JournalEvent, journalPath } from "../../journal/format.js";
import { readResult } from "../../journal/reader.js";
import { isLive } from "../../journal/result.js";
import { findRunFolder } from "../../journal/run-folders.js";
import { newRunId, type RunFolder } from "../../journal/store.js";
import { formatRule } from "../../policy/network.js";
import { grantNetwork } from "../../spec/grant/network.js";
import { parseTask } from "../../spec/task/file.js";
import { isOfFleet, refuseIfOfFleet } from "../kill.js";
import { loadOperator, type Operator } from "../operator.js";
import type { PlaceOptions } from "../options.js";
import type { Runner } from "../runner.js";
import { ALREADY_ALLOWED, adviceFor, checkBounds, isNew, ruleOf } from "./check.js";
import { notWaiting } from "./held.js";
import { ORDER_PATIENCE_MS } from "./limits.js";
import {
  type AllowOrder,
  leaveOrder,
  type Order,
  orderSchema,
  pathOfOrder,
  personOf,
  removeOrder,
  type Who,
} from "./orders.js";
import { listQuestions, readGrantEvents } from "./questions.js";

export type { HeldRequest } from "./held.js";
export { listQuestions, type Questions } from "./questions.js";

const POLL_MS = 100;

export interface AllowOptions extends Who {
  /** Such as `example.com`, `*.example.com` or `http://example.com:8080`. */
  readonly host: string;
  /** Default: `allow`, unless only the set-up or the gate was denied the host. */
  readonly list?: NetworkList | undefined;
  readonly methods?: readonly string[] | undefined;
  readonly paths?: readonly string[] | undefined;
}

export interface Allowed {
  readonly id: string;
  readonly rule: string;
  readonly list: NetworkList;
  readonly state: "live" | "on_resume" | "already";
  /** Has the line to add to the task. */
  readonly advice: string;
}

export interface AnswerOptions extends Who {
  readonly request: string;
  readonly allow: boolean;
}

interface Target {
  readonly runner: Runner;
  readonly operator: Operator;
  readonly folder: RunFolder;
}

async function findTarget(runner: Runner, places: PlaceOptions, id: string): Promise<Target> {
  const operator = await loadOperator(places);
  await runner.refresh(id);
  const folder = findRunFolder(operator.places.home, id);
  if (!runner.fleet) refuseIfOfFleet(folder);
  return { runner, operator, folder };
}

function orderOf<Given extends Pick<Order, "action">>(given: Given, who: Who) {
  const { data, error } = orderSchema.safeParse({ version: 1, id: newRunId(), ...given, ...personOf(who) });
  if (data) return data as Extract<Order, Pick<Given, "action">>;
  const faults = error.issues.map(
    ({ path, message }) => `${path.at(-1)?.toString().replace("why", "reason")}: ${message}`,
  );
  throw new MayflyError("bad_arguments", `Wrong arguments. ${faults.join(". ")}.`, "See docs/grants.md.");
}

/** Gives a way to take the order back. */
async function send({ runner, folder }: Target, order: Order): Promise<() => unknown> {
  if (runner.fleet && isOfFleet(folder)) return runner.fleet.sendOrder(folder.id, order);
  leaveOrder(folder.dir, order);
  return () => removeOrder(folder.dir, order.id);
}

/** Gives the run's reply. If the run stops first, it gives nothing, and the order stands only where a resume could use it. */
async function exchange(target: Target, order: Order): Promise<JournalEvent | undefined> {
  const { runner, folder } = target;
  const offset = statSync(journalPath(folder.dir)).size;
  const takeBack = await send(target, order);
  for (const startedAt = performance.now(); performance.now() - startedAt < ORDER_PATIENCE_MS; ) {
    await sleep(POLL_MS);
    await runner.refresh(folder.id);
    // Read first, as a run may reply and then end.
    const hasStopped = !isLive(readResult(folder).state);
    // A run journals a grant before its gateway has it, and removes the order afterwards.
    if (!hasStopped && existsSync(pathOfOrder(folder.dir, order.id))) continue;
    for await (const event of readGrantEvents(folder.dir, offset)) {
      if (!("order" in event) || event.order !== order.id) continue;
      await takeBack();
      if (event.type !== "order.refused" || event.code === ALREADY_ALLOWED.code) return event;
      throw new MayflyError(event.code as MayflyError["code"], event.message, event.remedy);
    }
    if (!hasStopped) continue;
    if (order.action === "answer" || !(await listQuestions(folder)).canAllow) await takeBack();
    return undefined;
  }
  await takeBack();
  const cause = isOfFleet(folder) ? "Its worker may not know your key, and would say so" : "It may be suspended";
  const remedy = `${cause}. See \`mayfly show ${folder.id}\`, and try again.`;
  throw new MayflyError("wrong_state", `The controller of run ${folder.id} does not answer.`, remedy);
}

function entryOf({ host: place, methods, paths }: AllowOptions) {
  const [, protocol = "https", host = "", port] = /^(?:(\w+):\/\/)?(.*?)(?::(\d+))?\/?$/s.exec(place) ?? [];
  if (protocol === "https" || protocol === "http")
    return { host, protocol, port: port && Number(port), methods, paths };
  const remedy = "For any other, stop the run with `mayfly kill`, add the rule to the task, and resume it.";
  throw new MayflyError("bad_arguments", "Only an https or http host can be granted.", remedy);
}

/** The resume checks again, with the whole plan. A fleet's ceiling is its workers', so only they can check. */
async function isNewToStoppedRun({ operator: { config }, folder }: Target, order: AllowOrder): Promise<boolean> {
  if (isOfFleet(folder)) return true;
  const task = await parseTask("mayfly.yaml", readFileSync(join(folder.dir, "task.yaml")), { isRecorded: true });
  await checkBounds(order, { task, config });
  const { policy } = await grantNetwork(task, order.list, { ceilings: [], policies: [] }, config);
  return isNew(ruleOf(order), [policy.allow]);
}

/** Resolves once a live run has journalled the grant. For a blocked run, it is kept until the resume. */
export async function allowHost(
  runner: Runner,
  places: PlaceOptions,
  id: string,
  options: AllowOptions,
): Promise<Allowed> {
  const target = await findTarget(runner, places, id);
  const { folder } = target;
  const { denied, granted, canAllow } = await listQuestions(folder);
  const lists = denied.filter(({ host }) => host === options.host).map(({ list }) => list);
  const list = options.list ?? (lists.includes("allow") ? "allow" : (lists[0] ?? "allow"));
  const order = orderOf({ action: "allow", list, entry: entryOf(options) } as const, options);
  const rule = formatRule(ruleOf(order));
  const allowed = { id: folder.id, rule, list, advice: adviceFor(rule, list) };
  const tooLate = () => {
    const { state, reason } = readResult(folder);
    const message = `Run ${folder.id} is ${state}${reason ? ` (${reason})` : ""}, and can be given no host.`;
    return new MayflyError("wrong_state", message, `${allowed.advice} \`mayfly continue\` then builds on its work.`);
  };
  if (!canAllow) throw tooLate();
  if (isLive(readResult(folder).state)) {
    const reply = await exchange(target, order);
    if (reply) return { ...allowed, state: reply.type === "net.granted" ? "live" : "already" };
    if (!(await listQuestions(folder)).canAllow) throw tooLate();
    return { ...allowed, state: "on_resume" };
  }
  if (!(await isNewToStoppedRun(target, order))) return { ...allowed, state: "already" };
  if (!granted.some((each) => each.rule === rule && each.list === list && !each.at)) await send(target, order);
  return { ...allowed, state: "on_resume" };
}

/** Resolves once the run has journalled the answer. */
export async function answerRequest(runner: Runner, places: PlaceOptions, id: string, options: AnswerOptions) {
  const { request, allow } = options;
  const order = orderOf({ action: "answer", request, allow } as const, options);
  const target = await findTarget(runner, places, id);
  const { held } = await listQuestions(target.folder);
  const isAnswered = held.some((each) => each.request === request) && (await exchange(target, order));
  if (!isAnswered) throw notWaiting(target.folder.id, request);
  return { id: target.folder.id, request, verdict: allow ? ("approved" as const) : ("refused" as const) };
}
