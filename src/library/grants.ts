// Gives a run that is under way a host, or an answer. docs/grants.md has the rules.
import * as z from "zod";
import { checked, checkedBy, guarded } from "./internal/edge.js";
import { findRun } from "./internal/find-run.js";
import { runnerFor } from "./internal/runner.js";
import type { ReadOptions } from "./options.js";

type NetworkList = "allow" | "setup" | "gate";

type DecidingOptions = ReadOptions & {
  /** Who decided, where that is not the user of this process. */
  readonly by?: string | undefined;
  readonly reason?: string | undefined;
};

export type AllowOptions = DecidingOptions & {
  /** Default: `allow`, unless only the set-up or the gate was denied the host. */
  readonly list?: NetworkList | undefined;
  readonly methods?: readonly string[] | undefined;
  readonly paths?: readonly string[] | undefined;
};

export type AnswerOptions = DecidingOptions & { readonly allow: boolean };

export interface AllowedHost {
  readonly id: string;
  readonly rule: string;
  readonly list: NetworkList;
  readonly state: "live" | "on_resume" | "already";
  /** Has the line to add to the task. */
  readonly advice: string;
}

/** `text` is all that would be sent, with placeholders for secrets. It and `summary` came from a sandbox. */
export type HeldRequest = Readonly<Record<"request" | "host" | "summary" | "text" | "origin" | "expiresAt", string>>;

export interface Questions {
  /** The run is live, or can be resumed. */
  readonly canAllow: boolean;
  readonly denied: readonly { readonly host: string; readonly list: NetworkList; readonly count: number }[];
  /** One with no `at` waits for a resume. */
  readonly granted: readonly Readonly<{ rule: string; list: NetworkList; by: string; at?: string }>[];
  readonly held: readonly HeldRequest[];
}

const engine = () => import("../engine/grants/index.js");

function deciding() {
  const text = z.string().optional();
  const onProgress = z.custom<ReadOptions["onProgress"]>((value) => typeof value === "function").optional();
  return z.strictObject({ home: text, cache: text, config: text, onProgress, by: text, reason: text });
}

/** The hosts that a run was denied and granted, and the requests that wait for a person now. */
export const listQuestions = (id: string, options: ReadOptions = {}): Promise<Questions> =>
  guarded(async () => (await engine()).listQuestions(await findRun(checked("id", id), checked("read", options))));

/** Resolves once a live run has the host. A blocked run gets it when it is resumed. */
export const allowHost = (id: string, host: string, options: AllowOptions = {}): Promise<AllowedHost> =>
  guarded(async () => {
    const [texts, list] = [z.array(z.string()).optional(), z.enum(["allow", "setup", "gate"]).optional()];
    const given = checkedBy(deciding().extend({ list, methods: texts, paths: texts }), options);
    const wanted = { ...given, host: checkedBy(z.string(), host, "the host") };
    return (await engine()).allowHost(await runnerFor(given), given, checked("id", id), wanted);
  });

/** Sends or refuses one held request. Rejects as `wrong_state` if it no longer waits. */
export const answerRequest = (
  id: string,
  request: string,
  options: AnswerOptions,
): Promise<{ readonly id: string; readonly request: string; readonly verdict: "approved" | "refused" }> =>
  guarded(async () => {
    const given = checkedBy(deciding().extend({ allow: z.boolean() }), options);
    const wanted = { ...given, request: checkedBy(z.string(), request, "the request") };
    return (await engine()).answerRequest(await runnerFor(given), given, checked("id", id), wanted);
  });
