import { lookup } from "node:dns/promises";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { type Environment, shellQuote } from "../core/guest.js";
import type { UpstreamSettings } from "../task/access.js";
import { type GitContext, inheritedVariables } from "./git.js";
import { type RemoteLocation, SCP_LIKE } from "./location.js";

const STALL_SECONDS = 120;
/** printf is built into the shell, so the token is in no argument list. */
const CREDENTIAL_HELPER = `!f() { test "$1" != get || printf 'username=%s\\npassword=%s\\n' "$MAYFLY_GIT_USER" "$MAYFLY_GIT_PASSWORD"; }; f`;

/** How the controller's git reaches one remote. */
export interface Transport {
  /** What git is given, which `connectTo` may have changed. */
  readonly url: string;
  readonly isOnThisMachine: boolean;
  readonly context: GitContext;
  /** Takes the token out of what git or the remote said. */
  scrub(text: string): string;
}

export async function openTransport(
  location: RemoteLocation,
  upstream: UpstreamSettings,
  folder: string,
): Promise<Transport> {
  const { url } = location;
  if (/^https?:\/\//.test(url)) return openHttp(location, upstream, folder);
  const isOnThisMachine = /^(\/|file:\/\/)/.test(url);
  const env = isOnThisMachine ? { GIT_ALLOW_PROTOCOL: "file" } : sshEnvironment(url, upstream);
  return { url, isOnThisMachine, context: { env }, scrub: (text) => text };
}

function sshEnvironment(url: string, upstream: UpstreamSettings): Environment {
  const parsed = url.startsWith("ssh://") ? new URL(url) : { hostname: SCP_LIKE.exec(url)?.[1] ?? "", port: "" };
  const [host, port] = [parsed.hostname.toLowerCase(), parsed.port || "22"];
  const target = upstream.connectTo.get(`${host}:${port}`);
  const options = ["BatchMode=yes", "ForwardAgent=no", "ConnectTimeout=30", "ServerAliveInterval=30"];
  if (target) {
    const alias = port === "22" ? host : `[${host}]:${port}`;
    options.push(`HostName=${target.host}`, `Port=${target.port}`, `HostKeyAlias=${alias}`);
  }
  const command = process.env.GIT_SSH_COMMAND || "ssh";
  return {
    ...inheritedVariables("HOME", "SSH_AUTH_SOCK"),
    GIT_ALLOW_PROTOCOL: "ssh",
    GIT_SSH_COMMAND: [command, ...options.map((option) => `-o ${shellQuote(option)}`)].join(" "),
  };
}

async function openHttp(
  { url, credential }: RemoteLocation,
  upstream: UpstreamSettings,
  folder: string,
): Promise<Transport> {
  const dialled = new URL(url);
  const scheme = dialled.protocol.slice(0, -1);
  const env: Record<string, string> = { GIT_ALLOW_PROTOCOL: scheme };
  const config: Record<string, string> = {
    "http.followRedirects": "false",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": String(STALL_SECONDS),
  };
  const target = upstream.connectTo.get(`${dialled.hostname}:${dialled.port || (scheme === "https" ? 443 : 80)}`);
  if (target) {
    // Git can pin a name's address but not its port, so the port goes in the URL. TLS still checks the name.
    const found = await lookup(target.host, { all: true });
    const addresses = found.map(({ address, family }) => (family === 6 ? `[${address}]` : address));
    config["http.curloptResolve"] = `${dialled.hostname}:${target.port}:${addresses.join(",")}`;
    config["http.extraHeader"] = `Host: ${dialled.host}`;
    dialled.port = String(target.port);
  }
  const extraRootsFile = process.env.NODE_EXTRA_CA_CERTS;
  if (scheme === "https" && (upstream.ca || extraRootsFile)) {
    // Node, too, goes on without this file when it cannot be read.
    const extraRoots = extraRootsFile ? await readFile(extraRootsFile, "utf8").catch(() => "") : "";
    env.GIT_SSL_CAINFO = join(folder, "roots.pem");
    await writeFile(env.GIT_SSL_CAINFO, [...rootCertificates, extraRoots, upstream.ca ?? ""].join("\n"));
  }
  const spellings: string[] = [];
  if (credential) {
    const password = credential.password.reveal();
    config["credential.helper"] = CREDENTIAL_HELPER;
    env.MAYFLY_GIT_USER = credential.username;
    env.MAYFLY_GIT_PASSWORD = password;
    const basic = Buffer.from(`${credential.username}:${password}`).toString("base64");
    spellings.push(basic, encodeURIComponent(password), password);
  }
  return {
    url: dialled.href,
    isOnThisMachine: false,
    context: { env, config },
    scrub: (text) => spellings.reduce((scrubbed, secret) => scrubbed.replaceAll(secret, "[secret]"), text),
  };
}
