// What a grant is made from, and what it holds.
import type { FileRules } from "../../policy/files.js";
import type { HostPattern } from "../../policy/hosts.js";
import type { Layer } from "../layer.js";
import type { UnlistedModel } from "../prices/unlisted.js";
import type { TracedPhases } from "../task/trace-keys.js";
import type { Additions } from "../tools/grant.js";
import type { SecretGrant } from "./access.js";
import type { PhaseAccess } from "./network.js";
import type { Budget, Limits } from "./numbers.js";
import type { ProviderTool } from "./provider-tools.js";
import type { Publishing } from "./publishing.js";

export interface SandboxGrant {
  readonly image: string;
  readonly layer?: Layer | undefined;
  /** Known once the repository has been read. */
  readonly additions?: Additions | undefined;
  readonly isService?: boolean;
  readonly limits: Limits;
  /** Where a real VM is demanded, if it is. */
  readonly vmRequiredBy: string | undefined;
}

/** What a task gets: what it asked for, narrowed by its policies and the operator's ceilings. */
export interface Grant {
  readonly name: string;
  readonly policies: readonly string[];
  readonly network: Readonly<Record<"setup" | "agent" | "gate", PhaseAccess>>;
  readonly providerTools: readonly ProviderTool[];
  /** Metered whatever the config says: those of the agent's preset. */
  readonly modelHosts: readonly HostPattern[];
  readonly files: FileRules;
  readonly secrets: readonly SecretGrant[];
  readonly trace: TracedPhases;
  readonly budget: Budget;
  /** The cap for a run with a model whose task sets none. Apart from `budget`, as the hash of that may be pinned. */
  readonly defaultUsd?: number | undefined;
  /** As a loop, the task has no `usdPerDay`, so its turns keep the default cap. */
  readonly isDayUncapped?: boolean;
  readonly unlistedModels?: readonly UnlistedModel[];
  readonly sandbox: SandboxGrant;
  readonly publish: Publishing;
}

export interface RepositoryFacts {
  readonly addresses: readonly string[];
  readonly taskPath: string | undefined;
}
