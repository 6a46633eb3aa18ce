import type { Receipt } from "../../attest/receipt/schema.js";
import { countOf } from "../../base/units.js";
import type { Identity } from "../../journal/identity.js";
import { requestersOf } from "../../journal/requesters.js";
import { type Verification, type VerifyOptions, verifyEvidence } from "../../ops/verify.js";
import type { CommonFlags } from "../flags.js";
import { type Paint, painterFor, printJson, printLines } from "../output.js";
import { runnerFor } from "../runner.js";
import { block } from "../views/layout.js";

const NOT_VERIFIED = 1;

interface Flags extends CommonFlags, Pick<VerifyOptions, "commit" | "base" | "task" | "isolation" | "approved"> {
  readonly key?: string[];
  readonly policy?: string[];
  readonly gate?: string[];
  readonly approver?: string[];
}

function headline({ stage, journal, files }: Receipt): string {
  if (stage === "publishing") return "A trusted key signed that the gate passed on this commit.";
  const signed = `${countOf(journal.events, "event")} and ${countOf(files.length, "file")}`;
  return `${signed} are as ${stage === "ended" ? "the run's controller signed them" : "gc found them, after the controller was gone"}.`;
}

const inFull = ({ name, issuer, subject }: Identity) => `${name} (${issuer}#${subject})`;

function describe({ ok, receipt, keyId, source, problems }: Verification, flags: Flags, paint: Paint): string[] {
  if (!ok || receipt === null) {
    const messages = problems.map(({ message }) => message);
    return [
      paint("red", paint("bold", "not verified")),
      ...block(paint, "in", [source]),
      ...block(paint, "problem", messages),
    ];
  }
  const { policy, gate, baseGate, base, spend } = receipt;
  const isBaseOpen = flags.commit !== undefined && flags.base === undefined;
  return [
    `${paint("green", paint("bold", "verified"))}: ${headline(receipt)}`,
    ...block(paint, "run", [
      [`${receipt.name} ${receipt.runId}`, receipt.reason, receipt.isolation].filter(Boolean).join(", "),
    ]),
    ...block(paint, "commit", [receipt.commit]),
    ...block(paint, "base", [base, isBaseOpen && "It and its history are not vouched for; --base checks them."]),
    ...block(paint, "gate", gate?.steps.map(({ command, exitCode }) => `exit ${exitCode}: ${command}`) ?? []),
    ...block(paint, "base gate", [
      baseGate && `${baseGate.passed ? "passed" : "failed"} with the base's ${baseGate.files.join(", ")}`,
      baseGate?.passed === false &&
        (baseGate.approved ? "A person approved the commit." : "Nobody has approved the commit."),
    ]),
    ...block(paint, "asked by", requestersOf(receipt).map(inFull)),
    ...block(paint, "approver", [receipt.approvedBy && inFull(receipt.approvedBy)]),
    ...block(paint, "policy", [policy && [policy.stableSha256, ...policy.names].join(" ")]),
    ...block(
      paint,
      "granted",
      receipt.grants?.map(({ rule, list, by }) => `${rule} in network.${list}${by ? `, by ${by}` : ""}`) ?? [],
    ),
    ...block(paint, "spend", [spend.tokens > 0 && `${countOf(spend.tokens, "token")}, $${spend.usd.toFixed(2)}`]),
    ...block(paint, "key", [keyId]),
    ...block(paint, "observer", [receipt.observers?.join(", ")]),
    ...block(paint, "unobserved", receipt.unobserved),
    ...block(paint, "unenforced", receipt.unenforced),
  ];
}

export async function verify(run: string | undefined, flags: Flags): Promise<number> {
  const { commit, base, task, isolation, approved, approver: approvers, policy: policies, gate: gates } = flags;
  const runner = await runnerFor(flags);
  if (run !== undefined) await runner.refresh(run);
  const keys = flags.key ?? runner.fleet?.trustedKeys().map(({ pem }) => pem);
  const verification = await verifyEvidence({
    run,
    commit,
    base,
    task,
    isolation,
    keys,
    policies,
    gates,
    approved,
    approvers,
  });
  await (flags.json ? printJson(verification) : printLines(describe(verification, flags, painterFor(process.stdout))));
  return verification.ok ? 0 : NOT_VERIFIED;
}
