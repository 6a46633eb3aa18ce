import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DB, hasPostgres, startPostgres } from "../support/postgres.js";
import { filesHolding, makeProject } from "../support/project.js";
import { PSQL, packPsql } from "../support/psql.js";
import { probeScript, readProbes } from "../support/served-project.js";
import { startVault, vaultProgram } from "../support/vault.js";

test.skipIf(!hasPostgres || !vaultProgram)(
  "psql queries as a user that Vault made, who is gone afterwards",
  async () => {
    await using postgres = await startPostgres();
    await using vault = await startVault();
    const path = await vault.addDatabase({ port: postgres.port, ...postgres.admin });
    await postgres.sql("create table orders as select 42 as total");
    const probes = {
      query: "psql -c 'select current_user, total from orders'",
      placeholder: `PGSSLMODE=verify-full PGSSLROOTCERT=$SSL_CERT_FILE PGPASSWORD=$DB_PASSWORD psql -U postgres -c 'select current_user'`,
      write: "psql -c 'delete from orders'",
      otherDatabase: "psql -d template1 -c 'select 1'",
      nextPort: "psql -p 5433 -c 'select 1'",
      environment: "env",
    };
    await using project = makeProject({
      env: { VAULT_TOKEN: vault.token },
      files: packPsql(),
      task: {
        agent: { run: `${PSQL}\n${probeScript(probes)}\necho new > src/a.txt` },
        env: { PGHOST: DB, PGDATABASE: "postgres" },
        secrets: ["DB_PASSWORD"],
        network: { allow: [{ host: DB, protocol: "postgres", database: "postgres" }] },
      },
      config: {
        vault: { address: vault.address },
        secrets: { DB_PASSWORD: { from: { vault: { path, field: "password" } }, hosts: [DB] } },
        upstream: {
          caFile: "ca.pem",
          connectTo: { ...postgres.connectTo, [`${DB}:5433`]: `127.0.0.1:${postgres.port}` },
        },
      },
    });
    writeFileSync(join(project.folder, "ca.pem"), postgres.ca);
    const run = await project.run();
    expect(run, run.printed).toMatchObject({ reason: "published" });

    const { user } = run.events("net.open")[0];
    expect(user).toMatch(/^v-.*reader/);
    const said = readProbes(run.log());
    expect(said).toMatchObject({ query: `${user}|42 exit=0`, placeholder: `${user} exit=0` });
    expect(said.write).toMatch(/read-only, and DELETE does more than read.*access: write/);
    expect(run.events("db.statement").at(-1).verdict).toBe("deny");
    expect(said.otherDatabase).toContain("Mayfly denied");
    expect(said.nextPort).toContain("Connection refused");
    expect(said.environment).toContain("DB_PASSWORD=mayfly_placeholder_");
    expect(run.events("db.statement").map(({ statement }: any) => statement)).toEqual([
      "select current_user, total from orders",
      "select current_user",
      "delete from orders",
    ]);
    expect(run.events("net.close").map(({ error }: any) => error)).toEqual([undefined, undefined, undefined]);

    expect(await postgres.sql(`select count(*) from pg_roles where rolname = '${user}'`)).toBe("0");
    // The server logged the statement with which Vault made the user.
    const [, password] = /CREATE ROLE "v-[^"]+" LOGIN PASSWORD '([^']+)'/.exec(postgres.log())!;
    expect(filesHolding(project.home, password!)).toEqual([]);
    expect(filesHolding(project.home, user)).not.toEqual([]);
  },
);
