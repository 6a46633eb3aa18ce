import type { HostPattern } from "../../policy/hosts.js";

export type SecretSource =
  | { readonly env: string }
  /** Absolute. */
  | { readonly file: string }
  /** A shell command, run in `cwd`. */
  | { readonly command: string; readonly cwd: string };

export interface VaultSource {
  readonly path: string;
  readonly field: string;
  /** Absent: a dynamic secret's `username`, if it has one. */
  readonly userField?: string | undefined;
}

export type StoredSource = SecretSource | { readonly vault: VaultSource };

export interface AwsSource {
  /** Absent: the SDK's chain finds them. */
  readonly keys?: Readonly<Record<"accessKeyId" | "secretAccessKey", StoredSource>> & {
    readonly sessionToken?: StoredSource;
  };
  readonly profile?: string | undefined;
  /** Assumed with those credentials. `region` is where STS is asked. */
  readonly role?: Readonly<Record<"arn" | "region", string> & Record<"externalId" | "policy", string | undefined>>;
}

export interface GoogleSource {
  /** JSON. Absent: the application default credentials. */
  readonly credentials?: StoredSource | undefined;
  readonly impersonate?: string | undefined;
}

export type CloudSource = { readonly aws: AwsSource } | { readonly google: GoogleSource };

/** A secret that the task asked for and the operator's config grants. It holds no value. */
export interface SecretGrant {
  readonly name: string;
  readonly from: StoredSource | CloudSource;
  readonly hosts: readonly HostPattern[];
  /** Lower case. */
  readonly header: string;
  /** The query parameter that takes the header's place. */
  readonly query?: string | undefined;
  /** The database user whose password this is. */
  readonly user?: string | undefined;
}
