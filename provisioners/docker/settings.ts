/** The `docker` section of the operator's config. */
export interface DockerSettings {
  readonly host?: string | undefined;
  readonly runtime?: string | undefined;
  readonly builder?: string | undefined;
  readonly buildNetwork?: string | undefined;
}
