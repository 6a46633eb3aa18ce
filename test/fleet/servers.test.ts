import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startTemporal } from "../../scripts/fleet-servers.js";
import { makeTempFolder } from "../support/repos.js";

test("a server that ends as it starts, as when its port was taken, is tried again, but not for ever", async () => {
  await using folder = makeTempFolder();
  const [program, mark] = [join(folder.path, "server"), join(folder.path, "tried")];
  const script = `#!/bin/sh\n[ -e ${mark} ] || { : >${mark}; exit 1; }\necho "Metrics: :$7"; exec sleep 600\n`;
  writeFileSync(program, script, { mode: 0o700 });
  await (await startTemporal(program, join(folder.path, "once"))).stop();
  expect(existsSync(mark)).toBe(true);
  await expect(startTemporal("false", join(folder.path, "always"))).rejects.toThrow("did not start");
});
