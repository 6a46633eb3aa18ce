import { type ExecOptions, exec } from "node:child_process";
import { Readable } from "node:stream";
import { messageOf } from "../../base/errors.js";
import { commandEnvironment } from "../../base/program-environment.js";
import type { AwsSource } from "../../spec/grant/secret-grant.js";
import type { Loan } from "../broker.js";
import type { CloudAccess } from "../cloud.js";
import { toSecret, unavailable } from "../sources.js";
import { type AwsKeys, packKeys } from "./keys.js";

type FindKeys = () => Promise<AwsKeys & { readonly expiration?: Date | undefined }>;

async function fromSources(keys: NonNullable<AwsSource["keys"]>, access: CloudAccess): Promise<FindKeys> {
  const read = async (part: keyof AwsKeys) => {
    const [source, key] = [keys[part], `secrets.${access.name}.aws.${part}`];
    return source && toSecret({ name: access.name, key }, await access.read(source, key)).reveal();
  };
  const found = {
    accessKeyId: (await read("accessKeyId")) ?? "",
    secretAccessKey: (await read("secretAccessKey")) ?? "",
    sessionToken: await read("sessionToken"),
  };
  return async () => found;
}

interface SdkRequest extends Readonly<Record<"method" | "protocol" | "hostname" | "path", string>> {
  readonly port?: number;
  readonly query?: Record<string, string>;
  readonly headers: Record<string, string>;
  readonly body?: string;
}

/** Takes the chain's calls to STS and SSO the way that the config's `upstream` says. */
const requestHandlerFor = ({ fetch, signal }: CloudAccess) => ({
  async handle({ method, protocol, hostname, port, path, query, headers, body }: SdkRequest) {
    const url = `${protocol}//${hostname}${port ? `:${port}` : ""}${path}?${new URLSearchParams(query)}`;
    // fetch would give the length a second time.
    const given = Object.entries(headers).filter(([name]) => name.toLowerCase() !== "content-length");
    const reply = await fetch(url.replace(/\?$/, ""), { method, headers: given, body, signal });
    const content = Readable.from([Buffer.from(await reply.arrayBuffer())]);
    return { response: { statusCode: reply.status, headers: Object.fromEntries(reply.headers), body: content } };
  },
});

/** Starts a profile's `credential_process` with the variables that a command from the config gets. */
function startProcess(
  command: string,
  options: ExecOptions,
  done: (error: Error | null, result: object) => void,
): void {
  exec(command, { ...options, env: commandEnvironment(command) }, (error, stdout) => done(error, { stdout }));
}

async function fromChain(profile: string | undefined, access: CloudAccess): Promise<FindKeys> {
  // The SDK is bundled, so its warning about a later version's needs is nothing that the user could act on.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const { defaultProvider, externalDataInterceptor } = await import("./sdk-chain.js");
  // The chain has no option for this.
  externalDataInterceptor.interceptToken("exec", startProcess);
  const clientConfig = { requestHandler: requestHandlerFor(access) };
  // A new chain each time, as one keeps its answer until minutes before that expires.
  return () =>
    defaultProvider({ profile, clientConfig, ignoreCache: true })().catch((error: unknown) => {
      access.signal.throwIfAborted();
      const remedy = `Log in so that \`aws sts get-caller-identity\` works, or give secrets.${access.name}.aws its keys.`;
      // A credential process's output would follow the first line.
      const [cause = ""] = access.redact(messageOf((error instanceof TypeError && error.cause) || error)).split("\n");
      throw unavailable(access, `the AWS SDK found no credentials (${cause.slice(0, 300)})`, remedy);
    });
}

export async function leaseAws({ keys, profile, role }: AwsSource, access: CloudAccess): Promise<Loan["lease"]> {
  const find = await (keys ? fromSources(keys, access) : fromChain(profile, access));
  return async () => {
    const own = await find();
    // With a role these stay in the supervisor, and are still kept out of commits and logs.
    if (role) access.remember(packKeys(own));
    const used = role ? await (await import("./role.js")).assumeRole(role, own, access) : own;
    return { value: packKeys(used), expiresAt: used.expiration };
  };
}
