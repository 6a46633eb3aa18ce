import type { Step } from "../../journal/checkpoint.js";
import { pushesToForge } from "../forge/destination.js";
import type { Job } from "../job.js";

type Asking = Pick<Job, "plan" | "base"> & {
  readonly run: Pick<Job["run"], "facts" | "passed" | "position" | "seenBefore">;
};

/** The steps that this run's task and policy call for, and that the journal does not show to have passed this commit. */
export function stepsDue({ run, plan, base }: Asking, commit: string): Step[] {
  const { passed, position, seenBefore } = run;
  const { prove, gateFiles } = plan.task.value;
  const { enabled, approval } = plan.grant.publish;
  const lacks = (step: Step) => passed[step] !== commit;
  const mustAsk =
    position.selfGraded === true ||
    (enabled && Boolean(run.facts.continues?.unapproved?.length)) ||
    (enabled && approval?.always === true);
  const mayAsk = (enabled && approval !== undefined) || pushesToForge(plan);
  // A push that has been made cannot be taken back by waiting.
  const isSettled = passed.person === commit || seenBefore.has("repo.published");
  const due: [Step, boolean][] = [
    ["baseline", prove?.kind === "fails-on-base" && (plan.continues ? !passed.baseline : passed.baseline !== base)],
    ["check", lacks("check")],
    ["gate", lacks("gate")],
    // All that a red base gate does is call for approval.
    ["base-gate", !isSettled && !plan.isReport && gateFiles?.length !== 0 && lacks("base-gate")],
    ["prove", prove?.kind === "fails-without-fix" && lacks("prove")],
    ["evaluate", plan.roles.evaluator !== undefined && lacks("evaluate")],
    ["approve", !isSettled && (mustAsk || (mayAsk && lacks("approve")))],
  ];
  return due.flatMap(([step, isDue]) => (isDue ? [step] : []));
}
