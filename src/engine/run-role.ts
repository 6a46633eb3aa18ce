import type { Environment } from "../sandbox/guest.js";
import { GUEST_FILES } from "../sandbox/layout.js";
import { environmentOf } from "./environment.js";
import { hasAgentFiles } from "./handover.js";
import type { Job } from "./job.js";
import type { OpenSandbox } from "./launcher.js";
import type { Attachment } from "./person.js";
import { type PhaseResult, type PhaseSpec, runPhase } from "./phase.js";
import type { Role } from "./roles.js";
import type { ServicesSpec } from "./services.js";

const PROMPT_FILE = `${GUEST_FILES}/prompt.txt`;

interface RoleInput {
  /** Its text, or the file that already holds it. */
  readonly prompt: string | { readonly file: string };
  readonly apart?: PhaseSpec["apart"];
  readonly env: Environment;
  readonly services?: ServicesSpec | undefined;
  /** Takes the place of the role's own command. */
  readonly person?: { readonly command: string; attach(): Attachment };
}

export type RoleRunner = typeof runRole;

/** Runs a role's command once. Its secrets and tokens live for this long only. */
export async function runRole(
  job: Job,
  sandbox: OpenSandbox,
  role: Role,
  { prompt, env, services, person, apart }: RoleInput,
): Promise<PhaseResult> {
  const { name, preset, command, grant } = role;
  const { guest } = sandbox;
  await using broker = await job.secrets.take(role);
  await using _forgeToken = name === "agent" && broker ? await job.forge?.lendToAgent(broker) : undefined;
  const promptFile = typeof prompt === "string" ? PROMPT_FILE : prompt.file;
  if (typeof prompt === "string") await guest.writeFiles([{ path: PROMPT_FILE, content: prompt }], job.run.signal);
  const offers = job.plan.task.value.recall ? await import("./recall/offer.js") : undefined;
  await using recall = await offers?.offerRecall(job, sandbox, role, promptFile);
  const agentFiles = hasAgentFiles(job.plan) ? await import("./agent-files.js") : undefined;
  const shown = await (name === "evaluator" ? agentFiles?.showToJudge : agentFiles?.showEvent)?.(job, guest);
  const own = preset && (await (await import("./agent-settings.js")).furnishPreset(job, guest, role, preset));
  using reader = person ? undefined : own?.readOutput();
  const result = await runPhase(sandbox, {
    phase: name,
    commands: [person?.command ?? command],
    access: grant.network.agent,
    env: { ...own?.env, ...environmentOf(job), ...env, ...shown, ...recall?.env, MAYFLY_PROMPT_FILE: promptFile },
    isRole: true,
    broker,
    reader,
    services,
    apart,
    attach: person?.attach,
  });
  if (name === "agent") await reader?.keepClosing(job);
  return result;
}
