// Checks a caller's arguments. Only the keys named here get through, so no internal option can be passed.
import { Readable } from "node:stream";
import * as z from "zod";
import { PROVISIONER_CHOICES } from "../../../provisioners/choices.js";
import { MayflyError, toMayflyError } from "../../base/errors.js";
import { SANDBOX_PHASES } from "../../journal/events/index.js";
import { triggerEventSchema } from "../../spec/trigger.js";
import type * as Public from "../options.js";

const text = z.string();
const texts = z.array(text);
const flag = z.boolean();
const count = z.int().nonnegative();
const moment = z.union([text, z.date()], "must be a Date, or text such as 7d");
const signal = z.instanceof(AbortSignal);
const listener = z.custom((value) => typeof value === "function", "must be a function");
// Not `instanceof`, which an HTTP response would fail.
const output = z.custom((value) => typeof Object(value).write === "function", "must be a writable stream");
const input = z.union([text, z.instanceof(Uint8Array), z.instanceof(Readable)], "must be text, bytes or a stream");

/** The compiler holds the keys to those of the public type. All but `required` may be left out. */
function options<Options>(shape: Record<keyof Options, z.ZodType>, ...required: (keyof Options)[]) {
  const entries = Object.entries<z.ZodType>(shape).map(([key, schema]) => [
    key,
    required.includes(key as keyof Options) ? schema : schema.optional(),
  ]);
  return z.strictObject(Object.fromEntries(entries)) as z.ZodType as z.ZodType<Options>;
}

const places = { home: text, cache: text, config: text };
const reading = { ...places, onProgress: listener };
const listeners = { onEvent: listener, onStage: listener, onProgress: listener, onOutput: listener };
const sandbox = { ...places, ...listeners, provisioner: z.enum(PROVISIONER_CHOICES), signal };
const trust = { ...sandbox, task: text, repo: text, prompt: text, confirmTrust: listener };

/** Each is made when it is needed, so that importing the library makes none. */
const SCHEMAS = {
  id: () => text,
  name: () => text,
  reason: () => text.optional(),
  places: () => options<Public.PlaceOptions>(places),
  read: () => options<Public.ReadOptions>(reading),
  trust: () => options<Public.TrustOptions>(trust),
  run: () =>
    options<Public.RunOptions>({
      ...trust,
      ...{ agent: text, preset: text, gate: texts, unpushed: flag, dirty: flag, id: text, event: triggerEventSchema },
      ...{ taskBytes: z.instanceof(Uint8Array), taskPathInRepository: text },
      loop: z.strictObject({ name: text, memory: text, maxUsd: z.number().nonnegative().optional() }),
    }),
  continue: () =>
    options<Public.ContinueOptions>(
      { ...sandbox, prompt: text, repo: text, unpushed: flag, confirmTrust: listener },
      "prompt",
    ),
  resume: () =>
    options<Public.ResumeOptions>({
      ...sandbox,
      ...{ repo: text, budget: z.record(text, z.union([text, z.number()])), newImage: flag },
    }),
  decision: () => options<Public.DecisionOptions>({ ...sandbox, repo: text, commit: text, reason: text, by: text }),
  exec: () =>
    options<Public.ExecOptions>(
      {
        ...{ ...sandbox, command: texts.min(1), allow: texts, image: text, trace: flag },
        ...{ stdin: input, stdout: output, stderr: output },
      },
      "command",
    ),
  list: () =>
    options<Public.ListOptions>({
      ...reading,
      ...{ states: texts, task: text, loop: text, agent: text, since: moment, offset: count, limit: count },
    }),
  follow: () => options<Public.FollowOptions>({ ...reading, after: count, signal }),
  search: () =>
    options<Public.SearchOptions>({
      ...{ ...reading, run: text, signal, onProblem: listener, since: moment, until: moment },
      ...{ denied: flag, types: texts, phase: z.enum(["controller", ...SANDBOX_PHASES]), path: text, host: text },
      ...{ package: text, secret: text, repository: text, startedBy: text },
    }),
  verify: () =>
    options<Public.VerifyOptions>({
      ...{ ...sandbox, run: text, repository: text, keys: texts, commit: text, base: text, task: text },
      ...{ policies: texts, gates: texts, approved: flag, approvers: texts, isolation: z.enum(["vm", "container"]) },
    }),
  addLoop: () => options<Public.AddOptions>({ ...sandbox, task: text, repo: text, replace: flag }),
  showLoop: () => options<Public.ShowLoopOptions>({ turns: count, memoryVersion: count }),
  turn: () =>
    options<Public.TurnOptions>({
      ...{ event: triggerEventSchema, runId: text, slot: text, whenBusy: z.enum(["skip", "wait"]), signal },
      listeners: options<Public.RunListeners>(listeners),
    }),
  scheduler: () =>
    options<Public.SchedulerOptions>(
      { signal, onDue: listener, onError: listener, onPaused: listener },
      "signal",
      "onDue",
      "onError",
    ),
};
type Schemas = typeof SCHEMAS;

/** Gives a copy, which the caller cannot change afterwards. */
export function checked<Kind extends keyof Schemas>(kind: Kind, given: unknown): z.output<ReturnType<Schemas[Kind]>> {
  const whole = ["id", "name", "reason"].includes(kind) ? `the ${kind}` : undefined;
  return checkedBy<unknown>(SCHEMAS[kind](), given, whole) as z.output<ReturnType<Schemas[Kind]>>;
}

export function checkedBy<Value>(schema: z.ZodType<Value>, given: unknown, whole = "the options"): Value {
  const { data, error } = schema.safeParse(given);
  if (!error) return data;
  const faults = error.issues.map(({ path, message }) => `${path.join(".") || whole}: ${message}`);
  const remedy = "docs/library.md lists what each function takes.";
  throw new MayflyError("bad_arguments", `Wrong arguments. ${faults.join(". ")}.`, remedy);
}

/** Whatever goes wrong in it reaches the caller as a `MayflyError`. */
export const guarded = <Value>(work: () => Promise<Value>): Promise<Value> =>
  work().catch((error: unknown) => Promise.reject(toMayflyError(error)));

export async function* guardedEach<Item>(work: () => Promise<AsyncIterable<Item>>, cancel?: AbortSignal) {
  try {
    for await (const item of await work()) {
      cancel?.throwIfAborted();
      yield item;
    }
  } catch (error) {
    throw cancel?.aborted ? new MayflyError("cancelled", "The signal was aborted.", "") : toMayflyError(error);
  }
}
