import type { HostPattern } from "../policy/hosts.js";

export type SecretSource =
  | { readonly env: string }
  /** Absolute. */
  | { readonly file: string }
  /** A shell command, run in `cwd`. */
  | { readonly command: string; readonly cwd: string };

/** A secret that the task asked for and the operator's config grants. It holds no value. */
export interface SecretGrant {
  readonly name: string;
  readonly from: SecretSource;
  readonly hosts: readonly HostPattern[];
  /** Lower case. */
  readonly header: string;
}
