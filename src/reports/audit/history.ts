import * as z from "zod";
import { decisionSchema } from "../../journal/facts-schema.js";
import type { StoredEvent } from "../../journal/stored-event.js";
import { MAX_MILESTONE_CHARACTERS, MAX_MILESTONES } from "./limits.js";
import { type Listed, Tally } from "./tally.js";
import { clip, numberOf, textOf, textsOf } from "./values.js";

/** A verdict on the work, a stop, or something that a person did to the run. */
export interface Milestone {
  readonly time: string;
  readonly attempt: number;
  readonly tone: "good" | "bad" | "warn" | "info";
  readonly text: string;
}

type Said = readonly [tone: Milestone["tone"], text: string];

const raisesSchema = z.record(z.string(), z.number());
const words = (value: unknown) => textOf(value).replaceAll("_", " ");
/** Failures that a milestone of their own has just told of. */
const TOLD_REASONS = ["gate_failed", "weak_gate", "rejected"];

function describeResume({ user, machine, step, raises, newImage }: StoredEvent): string {
  const raised = Object.entries(raisesSchema.safeParse(raises).data ?? {}).map(
    ([key, value]) => `, with budget.${key} set to ${value}${key === "time" ? " ms" : ""}`,
  );
  const image = newImage ? ", on a new image" : "";
  return `${textOf(user)} on ${textOf(machine)} carried it on from the step ${textOf(step)}${raised.join("")}${image}`;
}

function describeGrant({ by, rule, list, why, isFromTask }: StoredEvent): string {
  const how = isFromTask ? ", from the edited task" : "";
  return `${textOf(by)} granted ${textOf(rule)} in network.${textOf(list)}${how}${why ? `: ${textOf(why)}` : ""}`;
}

function describe(event: StoredEvent): Said | undefined {
  const commit = textOf(event.commit).slice(0, 12);
  switch (event.type) {
    case "gate.result":
      return event.passed ? ["good", `the gate passed on ${commit}`] : ["bad", `the gate failed on ${commit}`];
    case "base-gate.result": {
      const said = `the gate ${event.passed ? "also passed" : "failed"} with the base's ${textsOf(event.files).join(", ")}`;
      return [event.passed ? "good" : "warn", said];
    }
    case "proof.result":
      return event.held
        ? ["good", `the gate showed that it can fail (${textOf(event.kind)})`]
        : ["bad", `the gate did not show that it can fail (${textOf(event.kind)})`];
    case "evaluation.result": {
      const findings = textsOf(event.findings).join("; ");
      const said = `the evaluator ${event.passed ? "passed" : "failed"} ${commit}${findings && `: ${findings}`}`;
      return [event.passed ? "good" : "bad", said];
    }
    case "attempt.failed":
      return TOLD_REASONS.includes(textOf(event.reason)) ? undefined : ["bad", words(event.reason)];
    case "approval.requested":
      return ["warn", `approval was asked for ${commit}`];
    case "approval.decided": {
      const { verdict, by, why } = decisionSchema.safeParse(event.decision).data ?? {};
      return verdict && [verdict === "approved" ? "good" : "bad", `${by} ${verdict} ${commit}${why ? `: ${why}` : ""}`];
    }
    case "run.state":
      return event.state === "blocked" ? ["warn", `it stopped: ${words(event.reason)}`] : undefined;
    case "run.resumed":
      return ["info", describeResume(event)];
    case "net.granted":
      return ["warn", describeGrant(event)];
    default:
      return undefined;
  }
}

/** The course of a run that was more than one agent and one gate. */
export class History {
  readonly #milestones = new Tally<Milestone>(MAX_MILESTONES);
  #attempt = 1;
  #isEventful = false;

  add(event: StoredEvent): void {
    if (event.source !== "controller") return;
    this.#attempt = numberOf(event.attempt) || this.#attempt;
    const [tone, text] = describe(event) ?? [];
    if (tone === undefined || text === undefined) return;
    this.#isEventful ||= this.#attempt > 1 || !["gate.result", "attempt.failed", "run.state"].includes(event.type);
    const milestone = { time: event.time, attempt: this.#attempt, tone, text: clip(text, MAX_MILESTONE_CHARACTERS) };
    this.#milestones.row(String(event.seq), () => structuredClone(milestone));
  }

  /** Empty where the verdict says it all. */
  list(): Listed<Milestone> {
    return this.#isEventful ? this.#milestones.list() : { rows: [], cutEvents: 0 };
  }
}
