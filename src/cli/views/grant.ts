import { formatBytes, formatDuration } from "../../base/units.js";
import type { CheckResult } from "../../engine/check.js";
import { describeRule, formatRule } from "../../policy/network.js";
import { escapeLine } from "../escape.js";
import type { Paint } from "../output.js";
import { block, table } from "./layout.js";

const MAX_NAMED_FILES = 20;

const linesOf = (texts: readonly string[]) => texts.flatMap((text) => text.trim().split("\n"));
const joined = (items: readonly string[]) => items.join(", ") || undefined;
const intersection = (lists: readonly (readonly string[])[], otherwise: string) =>
  lists.length === 0
    ? [otherwise]
    : lists.map((list, index) => `${index > 0 ? "and within " : ""}${joined(list) ?? "nothing"}`);

function describeTrust({ asks, unaccepted }: CheckResult["trust"]): string[] {
  if (asks.length === 0) return [];
  if (unaccepted.length === 0) return ["you have accepted what it asks for"];
  return ["it will not run until `mayfly trust` accepts that it may", ...unaccepted.map((ask) => `- ${ask}`)];
}

function describeSettings({ agentSettings, secrets }: CheckResult): string[] {
  const isLeftOut = (secret: string | undefined) => secret && !secrets.some(({ name }) => name === secret);
  return agentSettings.flatMap(({ role, instructions, skills, mcpServers, repositorySettings }) =>
    [
      instructions && `your instructions in ${instructions.source}`,
      skills.length > 0 && `your skills ${joined(skills.map(({ name }) => name))}`,
      ...mcpServers.map(({ name, secret }) =>
        isLeftOut(secret) ? `no MCP server ${name}, as the task lacks ${secret}` : `your MCP server ${name}`,
      ),
      repositorySettings && "the repository's servers, hooks and settings",
    ].flatMap((line) => (line ? `the ${role} gets ${line}` : [])),
  );
}

export function describeCheck(check: CheckResult, paint: Paint): string[] {
  const { network, files, budget, spend, sandbox, publish } = check;
  const reach = (rules: typeof network.agent) =>
    rules.length > 0
      ? rules.flatMap((rule) => [formatRule(rule), describeRule(rule)?.replace(/^/, "  ")])
      : ["no network"];
  const hiddenHere = joined(check.hiddenByDefault.files.slice(0, MAX_NAMED_FILES));
  const limits = [
    formatDuration(budget.timeMs),
    budget.attempts > 1 && `${budget.attempts} attempts`,
    budget.diffFiles && `${budget.diffFiles} files`,
    budget.diffLines && `${budget.diffLines} lines`,
    budget.diffBytes && `${formatBytes(budget.diffBytes)} changed`,
    budget.requests && `${budget.requests} requests`,
    budget.uploadBytes && `${formatBytes(budget.uploadBytes)} sent`,
    budget.tokens && `${budget.tokens} tokens`,
    spend.usd && `$${spend.usd}${spend.usd === budget.usd ? "" : " by default"}`,
  ];
  return [
    `${paint("green", paint("bold", "ok"))}: ${escapeLine(check.task)} would be granted this.`,
    ...block(paint, "repository", [`${check.repository}${check.base ? ` at ${check.base.slice(0, 12)}` : ""}`]),
    ...block(paint, "sandbox", [
      `${check.isolation} (${check.provisioner}), image ${sandbox.image}${sandbox.layer ? ` with ${sandbox.layer.package}@${sandbox.layer.version}` : ""}`,
      `${sandbox.cpus} cpus, ${formatBytes(sandbox.memoryBytes)} memory, ${formatBytes(sandbox.diskBytes)} disk, ${sandbox.processes} processes`,
    ]),
    ...block(paint, "tools", [
      ...check.added.tools.map(({ name, range, origin }) => `${name} ${range}, for ${origin}`),
      check.added.compiler && "a C and C++ compiler",
      joined(check.added.packages),
    ]),
    ...block(paint, "prompt", linesOf([check.prompt])),
    ...block(paint, "loads", describeSettings(check)),
    ...block(paint, "setup", linesOf(check.setup)),
    ...block(paint, "gate", linesOf(check.gate)),
    ...block(paint, "gateFiles", [check.gateFiles && (joined(check.gateFiles) ?? "nothing")]),
    ...block(paint, "trust", describeTrust(check.trust)),
    ...block(paint, "prove", [check.prove?.kind]),
    ...block(paint, "approval", [
      publish.approval &&
        (publish.approval.always ? "required" : `when these change: ${joined(publish.approval.paths)}`),
    ]),
    ...block(paint, "policy", [joined(check.policies)]),
    ...block(paint, "untraced", [
      joined(Object.entries(check.trace).flatMap(([phase, isOn]) => (isOn ? [] : [phase]))),
    ]),
    ...block(paint, "budget", [limits.filter(Boolean).join(", ")]),
    ...block(paint, "publish", [
      publish.enabled
        ? `${publish.branch}${publish.squash ? ", squashed" : ""}${publish.pullRequest ? ", with a pull request" : ""}`
        : check.expect
          ? "no commit: the result is a report"
          : "nothing",
    ]),
    ...block(paint, "ci", [check.ci?.message]),
    ...block(paint, "outputs", [joined(check.outputs ?? [])]),
    ...block(paint, "labels", [joined(check.labels ?? [])]),
    ...(check.forge
      ? [paint("bold", `credentials for ${escapeLine(`${check.forge.repository} on ${check.forge.host}`)}`)]
      : []),
    ...(check.forge?.credentials ?? []).flatMap(({ need, scope, lifetime }) => block(paint, need, [scope, lifetime])),
    paint("bold", "network"),
    ...block(paint, "setup", reach(network.setup)),
    ...block(paint, "agent", reach(network.agent)),
    ...block(paint, "planner", check.planner ? reach(check.planner.network) : []),
    ...block(paint, "evaluator", check.evaluator ? reach(check.evaluator.network) : []),
    ...block(paint, "gate", reach(network.gate)),
    ...block(paint, "hosted", [joined(network.providerTools)]),
    ...block(paint, "deny", [joined(network.deny)]),
    ...block(
      paint,
      "secrets",
      check.secrets.flatMap(({ name, uses }) => uses.map((use) => `${name}, ${use}`)),
    ),
    paint("bold", "files"),
    ...block(paint, "read", intersection(files.read, "everything")),
    ...block(paint, "hide", [joined(files.hide), `the usual credential files${hiddenHere ? `: ${hiddenHere}` : ""}`]),
    ...block(paint, "unhide", [joined(files.unhide ?? [])]),
    ...block(paint, "write", intersection(files.write, "everything readable")),
    ...block(paint, "protect", [joined(files.protect), "the task, CI definitions, and editors' and agents' settings"]),
    ...block(paint, "unprotect", [joined(files.unprotect)]),
    ...(check.settings.length > 0 ? [paint("bold", "config")] : []),
    ...table(check.settings.map(({ key, origins }) => ["", key, origins.join(", and ")])),
    ...[...spend.warnings, ...check.warnings].map((warning) => `${paint("yellow", "warning")}: ${escapeLine(warning)}`),
  ];
}
