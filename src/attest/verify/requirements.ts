import { type Problem, type ProblemCode, quoted } from "../../journal/problem.js";
import { isSamePerson, requestersOf } from "../../journal/requesters.js";
import type { Terms } from "../../journal/terms.js";
import type { Receipt } from "../receipt/schema.js";

export interface Requirements {
  /** The receipt is for this commit, and the run passed. */
  readonly commit?: string | undefined;
  /** Every name among these, and one of the hashes if there are any. */
  readonly policies?: readonly string[] | undefined;
  /** Each of these commands, to the letter, ran in a gate that passed. */
  readonly gates?: readonly string[] | undefined;
  /** The least that will do. Emulation is not a `vm`. */
  readonly isolation?: "vm" | "container" | undefined;
  readonly taskSha256?: string | undefined;
  /** A known person approved the commit, and had not asked for it. */
  readonly approved?: boolean | undefined;
  /** As `approved`, and the approver has one of these names, or is one of these `ISSUER#SUBJECT`. */
  readonly approvers?: readonly string[] | undefined;
}

const isHash = (text: string) => /^[0-9a-f]{64}$/.test(text);

/** Why the receipt does not vouch for its commit, if it does not. */
function whyNotPassed({ stage, state, reason, commit, gate }: Receipt): string | undefined {
  if (stage !== "publishing" && state !== "completed") return `The run ended as ${state} (${reason}).`;
  if (stage === "recovered") return "The receipt was signed by gc, not by the controller that saw the gate.";
  return gate?.passed && gate.commit === commit ? undefined : "No gate passed on the commit.";
}

/** A run that a schedule or webhook started has no requester, so any known person is a second one. */
function whyNotApproved(receipt: Receipt, approvers: readonly string[]): string | undefined {
  const { approvedBy } = receipt;
  if (approvedBy === undefined) return "Nobody whose identity is known approved the commit.";
  const { name, issuer, subject } = approvedBy;
  if (requestersOf(receipt).some((each) => isSamePerson(each, approvedBy)))
    return `${quoted(name)} both asked for the change and approved it.`;
  if (approvers.length === 0 || approvers.includes(name) || approvers.includes(`${issuer}#${subject}`))
    return undefined;
  return `The commit was approved by ${quoted(name)}, who is not among ${quoted(approvers)}.`;
}

function checkTerms(terms: Terms, { policies = [], isolation, taskSha256 }: Requirements): Problem[] {
  const problems: Problem[] = [];
  const report = (code: ProblemCode, message: string) => problems.push({ code, message });
  const names = terms.policy?.names ?? [];
  for (const name of policies.filter((each) => !isHash(each) && !names.includes(each))) {
    report("wrong_policy", `The run was not under the policy ${quoted(name)}. Its policies were ${quoted(names)}.`);
  }
  const hashes = policies.filter(isHash);
  const { stableSha256, sha256 } = terms.policy ?? {};
  if (hashes.length > 0 && !hashes.some((hash) => hash === stableSha256 || hash === sha256)) {
    report("wrong_policy", `The effective policy's hash is ${stableSha256 ?? "absent"}, not ${hashes.join(" or ")}.`);
  }

  if (
    isolation !== undefined &&
    (terms.isolation === null || (isolation !== "container" && terms.isolation !== "vm"))
  ) {
    report("weak_isolation", `The run's isolation was ${terms.isolation ?? "none"}, not ${isolation}.`);
  }
  if (taskSha256 !== undefined && terms.taskSha256 !== taskSha256) {
    report("wrong_task", `The task's hash is ${terms.taskSha256 ?? "absent"}, not ${taskSha256}.`);
  }
  if (terms.grants && (hashes.length > 0 || taskSha256 !== undefined)) {
    const rules = quoted(terms.grants.map(({ rule }) => rule));
    report(hashes.length > 0 ? "wrong_policy" : "wrong_task", `The run was granted ${rules} beyond its task.`);
  }
  return problems;
}

export function checkRequirements(receipt: Receipt, required: Requirements): Problem[] {
  const { commit, policies = [], gates = [], taskSha256, approvers = [] } = required;
  const needsApproval = required.approved || approvers.length > 0;
  const problems: Problem[] = [];
  const report = (code: ProblemCode, message: string) => problems.push({ code, message });

  if (commit !== undefined && receipt.commit !== commit) {
    report("wrong_commit", `The receipt is for ${receipt.commit ?? "no commit"}, not for ${commit}.`);
  }
  const failure = (commit !== undefined || gates.length > 0 || needsApproval) && whyNotPassed(receipt);
  if (failure) report("not_passed", failure);
  const objection = needsApproval && whyNotApproved(receipt, approvers);
  if (objection) report("not_approved", objection);

  const ran = receipt.gate?.steps.map(({ command }) => command) ?? [];
  for (const command of gates.filter((each) => !ran.includes(each))) {
    report("wrong_gate", `The gate did not run ${quoted(command)}. It ran ${quoted(ran)}.`);
  }

  const { beyondPolicy = [] } = receipt.continues ?? {};
  if (beyondPolicy.length > 0 && (policies.length > 0 || taskSha256 !== undefined))
    report(
      "wrong_policy",
      `Earlier commits of the branch have changes that the run's task would refuse: ${quoted(beyondPolicy)}.`,
    );
  const ofEarlier = (receipt.continues?.earlier ?? []).flatMap((terms) => checkTerms(terms, required));
  const lead = "It builds on a run that falls short.";
  return [
    ...problems,
    ...checkTerms(receipt, required),
    ...ofEarlier.map((each) => ({ ...each, message: `${lead} ${each.message}` })),
  ];
}
