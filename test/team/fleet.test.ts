import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadSigningKey } from "../../src/attest/receipt/keys.js";
import { startServer } from "../loops/serve/server.js";
import { HAS_FLEET, startFleet } from "../support/fleet.js";
import { FULL, taskYaml } from "../support/project.js";
import { makeRepo } from "../support/repos.js";
import { startProvider } from "./provider.js";
import { ACCOUNTS, makeLaptop, serveSection } from "./served-team.js";
import { CLIENT_SECRET } from "./team-app.js";

test.runIf(FULL && HAS_FLEET)(
  "a server with no secret sends a person's run to its fleet, with their name and their cap",
  async () => {
    await using fleet = await startFleet();
    await using provider = await startProvider(ACCOUNTS);
    await using checkout = makeRepo({ "mayfly.yaml": taskYaml({ publish: { approval: "required" } }) });
    const groups = { shop: { run: fleet.repo, approve: fleet.repo }, bank: { administer: "https://example.com/bank" } };
    const oidc = { ...serveSection(provider.issuer).oidc, clientSecret: { file: "oidc" } };
    const host = fleet.machine({ person: null, repos: [fleet.repo], serve: { oidc, groups, usdPerPersonPerDay: 7 } });
    writeFileSync(join(host.root, "oidc"), CLIENT_SECRET, { mode: 0o600 });
    appendFileSync(fleet.settings.keys, loadSigningKey(host.home).public.pem);
    await fleet.startWorker("mayfly");
    await using server = await startServer({ home: host.home, launch: (words) => host.launch(...words) });
    provider.admit(`${server.url}/login/callback`);
    const [ada, bea, dan] = ["ada", "bea", "dan"].map((name) => makeLaptop(host.root, checkout.root, fleet.repo, name));
    await Promise.all([ada!, bea!, dan!].map((laptop) => laptop.logIn(server.url)));

    const run = await ada!.json("run");
    expect(run).toMatchObject({
      state: "awaiting_approval",
      startedBy: { subject: "ada" },
      budgets: { usd: { limit: 7 } },
    });
    expect((await dan!.json("show", run.id)).error.code).toBe("unknown_run");
    expect((await ada!.json("approve", run.id)).error.code).toBe("second_person_required");
    const { branch } = await bea!.json("approve", run.id);
    expect(await fleet.branches()).toContain(branch);
    expect(await ada!.json("verify", run.id, "--approver", "bea@example.com")).toMatchObject({ ok: true });
  },
);
