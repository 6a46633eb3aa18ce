import { rmSync } from "node:fs";
import type { Provisioner } from "../../provisioners/provisioner.js";
import { isBefore } from "../journal/checkpoint.js";
import { scratchPath } from "../journal/store.js";
import { refuseIfTaken } from "../repo/branch-in-the-way.js";
import { listUnenforcedGitLimits } from "../repo/git.js";
import { openBudgets } from "./budgets/index.js";
import { pushesToForge } from "./forge/destination.js";
import { openForge } from "./forge/open.js";
import { type GrantWatch, watchForGrants } from "./grants/watch.js";
import { IdleSandboxes } from "./idle-sandboxes.js";
import type { Job, Purpose } from "./job.js";
import { type Launcher, prepareLauncher } from "./launcher.js";
import { hasLayers } from "./layers/folder.js";
import { pinImage } from "./lifecycle.js";
import { BASE_CHANGED, type Outcome } from "./outcome.js";
import type { Plan } from "./plan.js";
import { checkPromptAgainst } from "./prompt-scan.js";
import type { RunRecord } from "./record.js";
import { RoleSecrets } from "./role-secrets.js";
import type { Role } from "./roles.js";
import { filterSource, openBase } from "./source.js";
import { mayNeedTools } from "./toolchain/index.js";
import type { Tracing } from "./tracing.js";

/** The roles that are sure to run, unless something fails first. The check needs the agent's values to look for. */
function rolesAhead({ position: { step } }: RunRecord, { roles }: Plan): Role[] {
  return [
    isBefore(step, "agent") && roles.planner,
    isBefore(step, "gate") && roles.agent,
    isBefore(step, "approve") && roles.evaluator,
  ].filter((role) => role !== false && role !== undefined);
}

const isAgentNext = ({ position: { step } }: RunRecord, { roles, task }: Plan): boolean =>
  step === "agent" || (isBefore(step, "agent") && !roles.planner && task.value.prove?.kind !== "fails-on-base");

/** What is done with a task's repository, once that is fetched and filtered. */
export interface Mode {
  /** Those that are worth starting early. */
  readonly sandboxes: readonly Purpose[];
  readonly mayPublish: boolean;
  work(job: Job): Promise<Outcome>;
}

/** Takes a run, new or resumed, from where it stands to its outcome. A follow-up's merge changes its base on the way. */
export async function drive(run: RunRecord, plan: Plan, provisioner: Provisioner, mode: Mode): Promise<Outcome> {
  await using grants = watchForGrants(run, plan);
  let outcome = BASE_CHANGED;
  while (outcome === BASE_CHANGED) outcome = await driveOnBase(run, plan, provisioner, mode, grants);
  return outcome;
}

async function driveOnBase(run: RunRecord, plan: Plan, provisioner: Provisioner, mode: Mode, grants: GrantWatch) {
  const { signal, folder } = run;
  const modelHosts = Object.values(plan.roles).flatMap((role) => role?.grant.modelHosts ?? []);
  using budgets = openBudgets(run, plan.config, { ...plan.grant, modelHosts });
  run.note({ unenforced: listUnenforcedGitLimits() });
  run.checkpoint();
  await using secrets = new RoleSecrets(run, plan);
  run.guard(secrets);
  await secrets.prepare(rolesAhead(run, plan));
  checkPromptAgainst(secrets, run, plan.prompt);
  const commits = mode.mayPublish && isBefore(run.position.step, "gate") ? plan.config.commits : undefined;
  const committer = commits && (await (await import("./committer.js")).openCommitter(commits, signal));
  const scratch = scratchPath(folder.dir);
  using _scratch = { [Symbol.dispose]: () => rmSync(scratch, { recursive: true, force: true }) };

  const forge = await openForge(run, plan);
  if (forge) secrets.watch(forge.connection);
  // While an agent has yet to be paid, it is worth finding what would keep its work from being published.
  const looksAhead = mode.mayPublish && isBefore(run.position.step, "check");
  await using source = await run.stage("fetch", async () => {
    const opened = await openBase(run, plan, forge, scratch);
    if (looksAhead && (forge || pushesToForge(plan)))
      await (await import("./forge/preflight.js")).preflight(run, plan, forge, scratch);
    if (looksAhead && plan.grant.publish.enabled && !plan.continues?.published)
      await refuseIfTaken(opened, plan.branch, signal);
    return opened;
  });
  const tracing: Tracing = { phases: plan.grant.trace };
  const equip = (await mayNeedTools(plan, source))
    ? await (await import("./toolchain/needs.js")).planToolchain(run, plan, source)
    : (role: Role) => role.grant.sandbox;
  const launchers = new Map<Role | string, Launcher>();
  const prepareFor = async (user: Role | string) => {
    const { limits, vmRequiredBy } = plan.grant.sandbox;
    const sandbox = typeof user === "string" ? { image: user, isService: true, limits, vmRequiredBy } : equip(user);
    const prepare = () => prepareLauncher(run, plan, { provisioner, budgets, sandbox, tracing, grants });
    const launcher = launchers.get(user) ?? (await budgets.clock.excluding(() => run.stage("image", prepare)));
    launchers.set(user, launcher);
    return launcher;
  };
  const launcherFor = async (role: Role | string) => {
    const launcher = await prepareFor(role);
    if (role === plan.roles.agent) pinImage(run, launcher.image);
    return launcher;
  };

  await using idle = new IdleSandboxes(mode.sandboxes);
  // Not before the fetch, as a mistyped base or URL should cost no image build and no sandbox.
  const first = isAgentNext(run, plan) && (await prepareFor(plan.roles.agent));
  if (first && !plan.continues && hasLayers({ run, plan }))
    await (await import("./layers/early.js")).startFromLikelyLayer({ run, plan, source, idle }, first);
  else if (first) idle.start(first, "agent");
  await using quarantine = await run.stage("filter", () => filterSource({ run, plan, forge, source }, scratch));
  // A sandbox that waits may be loading from the quarantine, so it goes first.
  await using _idle = idle;
  tracing.hiding = quarantine;
  if (looksAhead && pushesToForge(plan)) {
    const { describeCi, judgeCi } = await import("./forge/ci.js");
    const ci = await judgeCi(plan, source, [], signal);
    if (ci.needsApproval) run.progress(describeCi(ci, plan));
  }

  const job: Job = { run, plan, secrets, forge, source, quarantine, base: source.base, idle, committer, launcherFor };
  if (isBefore(run.position.step, "approve")) await launcherFor(plan.roles.agent);
  return await mode
    .work(job)
    .catch(async (error: unknown) => (await import("./memory-kills.js")).explainByMemory(error, launchers.values()));
}
