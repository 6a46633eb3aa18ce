import type { RunFacts } from "../journal/result.js";
import type { Grant } from "../spec/grant/index.js";
import type { TaskFile } from "../spec/task/file.js";
import type { TriggerEvent } from "../spec/trigger.js";
import type { Earlier } from "./follow-up/plan.js";
import type { ForgePlan } from "./forge/plan.js";
import type { Operator } from "./operator.js";
import type { Repository } from "./repository.js";
import type { Roles } from "./roles.js";

/** All that is settled about a run before anything is made or any secret is read. */
export interface Plan extends Operator {
  readonly id: string;
  readonly task: TaskFile;
  readonly prompt: string;
  readonly roles: Roles;
  /** The result is a report, and no commit leaves. */
  readonly isReport: boolean;
  /** The branch, tag or commit to start from. */
  readonly base: string | undefined;
  readonly repository: Repository;
  readonly grant: Grant;
  readonly forge: ForgePlan | undefined;
  readonly branch: string;
  /** The name of the loop that this run is a turn of. */
  readonly loop: string | undefined;
  readonly event: TriggerEvent | undefined;
  /** The operator lets commits of theirs that the forge lacks go out with the branch. */
  readonly sendsUnpushed?: boolean | undefined;
  readonly isDirty?: boolean | undefined;
  /** Patterns of the only other repositories that it may fetch, as submodules. */
  readonly readable?: readonly string[] | undefined;
  readonly continues?: RunFacts["continues"];
  readonly earlier?: Earlier;
}

/** What a run is given beside its task. A resumed run gives what it had. */
export interface Invocation {
  readonly id: string;
  readonly repo?: string | undefined;
  readonly prompt?: string | undefined;
  readonly branch?: string | undefined;
  readonly loop?: string | undefined;
  readonly event?: TriggerEvent | undefined;
  readonly sendsUnpushed?: boolean | undefined;
  readonly isDirty?: boolean | undefined;
  readonly continues?: RunFacts["continues"];
}
