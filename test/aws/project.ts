import type { ProjectOptions } from "../support/project.js";
import { makeProjectBehind } from "../support/served-project.js";
import { type Handler, startUpstream } from "../support/upstream.js";
import { KEYS, ROLE } from "./stand-ins.js";

export const ASSUMED = {
  aws: { accessKeyId: { env: "KEY_ID" }, secretAccessKey: { env: "KEY" }, role: ROLE },
  hosts: ["*.amazonaws.com"],
};

/** A project whose cloud hosts all lead to one stand-in, so that a broken guard shows as a request there. */
export async function makeCloudProject(handler: Handler, hosts: string[], options: ProjectOptions) {
  // As S3 does.
  const upstream = await startUpstream(handler, { http2: false });
  return makeProjectBehind(upstream, ["sts.us-east-1.amazonaws.com", ...hosts], {
    ...options,
    env: {
      KEY_ID: KEYS.accessKeyId,
      KEY: KEYS.secretAccessKey,
      AWS_EC2_METADATA_DISABLED: "true",
      METADATA_SERVER_DETECTION: "none",
      ...options.env,
    },
    config: { secrets: { AWS: ASSUMED }, ...options.config },
  });
}

/** A shell function. curl signs by itself, with what the sandbox was given. */
export const SIGNED_CURL = `call() { service=$1; shift; curl -sS --aws-sigv4 "aws:amz:$AWS_REGION:$service" -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" "$@"; }`;
