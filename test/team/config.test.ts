import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadOperator } from "../../src/engine/operator.js";
import { makeTempFolder } from "../support/repos.js";

async function groupsOf(groups: string) {
  await using folder = makeTempFolder();
  const config = join(folder.path, "config.yaml");
  const oidc = '{ issuer: "https://id.example.com", clientId: mayfly, clientSecret: { env: SECRET } }';
  writeFileSync(config, `version: 1\nserve:\n  oidc: ${oidc}\n  groups: { ${groups} }\n`);
  return [...(await loadOperator({ home: folder.path, config })).config.serve!.team!.groups.keys()];
}

test.for(["0123", "1.10", "1e3", "284619375012345678901"])("the group %s does not pass for another", async (name) => {
  await expect(groupsOf(`${name}: { view: "**" }`)).rejects.toThrow(`Write "${name}"`);
  expect(await groupsOf(`42: { view: "**" }, "${name}": { view: "**" }`)).toEqual(["42", name]);
});

test("patterns that are joined by a comma are refused, as they would match nothing", async () => {
  const [one, other] = ["https://git.example.com/a/*", "https://git.example.com/b/*"];
  await expect(groupsOf(`shop: { run: "${one}, ${other}" }`)).rejects.toThrow("Put several in a list");
  expect(await groupsOf(`shop: { run: ["${one}", "${other}"] }`)).toEqual(["shop"]);
});
