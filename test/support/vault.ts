import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "../../scripts/free-port.js";
import { makeTempFolder } from "./repos.js";
import { findTool } from "./tools.js";

export const vaultProgram = findTool("vault");

/** Real Vault in dev mode: in memory, on loopback, with KV version 2 at `secret/`. */
export async function startVault() {
  const folder = makeTempFolder();
  const token = `root-${randomUUID()}`;
  const listen = `127.0.0.1:${await freePort()}`;
  const address = `http://${listen}`;
  const child = spawn(vaultProgram!, ["server", "-dev", "-dev-no-store-token", `-dev-listen-address=${listen}`], {
    env: { PATH: process.env.PATH, HOME: folder.path, VAULT_DEV_ROOT_TOKEN_ID: token },
  });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (text) => {
      output += text;
    });
  }
  const closed = once(child, "close");
  const stop = async () => {
    child.kill("SIGKILL");
    await closed;
    await folder[Symbol.asyncDispose]();
  };

  /** As root. A body makes it a POST. Throws unless Vault agrees. */
  const api = async (path: string, body?: object, method = body ? "POST" : "GET"): Promise<any> => {
    const headers = { "x-vault-token": token };
    const reply = await fetch(`${address}/v1/${path}`, { method, headers, body: body ? JSON.stringify(body) : null });
    const text = await reply.text();
    if (!reply.ok) throw new Error(`Vault answered ${reply.status} for ${path}: ${text}`);
    return text === "" ? undefined : JSON.parse(text);
  };

  for (let tries = 0; ; tries++) {
    if (await api("secret/config").catch(() => false)) break;
    if (child.exitCode !== null || tries > 600) {
      await stop();
      throw new Error(`Vault did not start:\n${output}`);
    }
    await sleep(100);
  }

  return {
    address,
    token,
    api,
    unsealKey: () => /Unseal Key: (\S+)/.exec(output)![1]!,
    /** Makes `database/creds/ROLE` give PostgreSQL users that can read every table. `admin` must be a superuser. */
    async addDatabase(admin: { port: number; user: string; password: string; database?: string }, role = "reader") {
      await api("sys/mounts/database", { type: "database" });
      await api("database/config/postgres", {
        plugin_name: "postgresql-database-plugin",
        allowed_roles: "*",
        connection_url: `postgresql://{{username}}:{{password}}@127.0.0.1:${admin.port}/${admin.database ?? "postgres"}`,
        username: admin.user,
        password: admin.password,
      });
      await api(`database/roles/${role}`, {
        db_name: "postgres",
        creation_statements: `CREATE ROLE "{{name}}" LOGIN PASSWORD '{{password}}' VALID UNTIL '{{expiration}}' IN ROLE pg_read_all_data`,
        default_ttl: "1h",
        max_ttl: "24h",
      });
      return `database/creds/${role}`;
    },
    [Symbol.asyncDispose]: stop,
  };
}
export type TestVault = Awaited<ReturnType<typeof startVault>>;
