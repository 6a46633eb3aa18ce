import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createQemuProvisioner } from "../provisioners/qemu/index.js";
import { connectGuest } from "../src/sandbox/session.js";
import { makeProject, start } from "../test/support/project.js";
import { never, runAsAgent, testCache, testImage, testLimits } from "../test/support/sandboxes.js";
import { interleave, succeed } from "./measure.js";

/** `true` in runc's own default container, on the same image. */
function bareRunc(image, folder) {
  execFileSync("runc", process.getuid() === 0 ? ["spec"] : ["spec", "--rootless"], { cwd: folder });
  const spec = JSON.parse(readFileSync(join(folder, "config.json"), "utf8"));
  spec.root.path = image.rootfs;
  Object.assign(spec.process, { terminal: false, args: ["true"] });
  writeFileSync(join(folder, "config.json"), JSON.stringify(spec));
  const command = ["runc", "--root", join(folder, "state"), "run", `mayfly-bench-${process.pid}`];
  return () => succeed(start(command, { cwd: folder }).ended);
}

function firstCommand(boot, image) {
  return async () => {
    const sandbox = await boot({ id: `bench-${process.pid}`, image, limits: testLimits }, never);
    try {
      const guest = await connectGuest(sandbox.channel, { loginKey: readFileSync(image.loginKeyFile), signal: never });
      await sandbox.attach(guest, never);
      await runAsAgent(guest, "true");
    } finally {
      await sandbox.destroy();
    }
  };
}

export default async function measure() {
  const image = await testImage();
  await using project = makeProject();
  const commands = (provisioner) => ({
    exec: () => succeed(project.mayfly("exec", "--provisioner", provisioner, "--", "true")),
    run: () => succeed(project.mayfly("run", "--provisioner", provisioner)),
  });
  const qemu = createQemuProvisioner({ home: project.home, cache: testCache, config: project.config });
  const node = () => succeed(start([process.execPath, "-e", "0"], {}).ended);
  const container = await interleave(9, { ...commands("runc"), bare: bareRunc(image, project.folder), node });
  const vm = await interleave(3, {
    ...commands("qemu"),
    restore: firstCommand(qemu.create, image),
    cold: firstCommand(qemu.coldBoot, image),
  });
  const besideRunc = { beside: "bare `runc run`", theirs: container.bare, unit: "ms" };
  const besideBoot = { beside: "a cold QEMU boot", theirs: vm.cold, unit: "ms" };
  return [
    { work: "`mayfly exec -- true`, runc", ours: container.exec, ...besideRunc, reach: "under 500 ms" },
    { work: "The same", ours: container.exec, beside: "`node -e 0`", theirs: container.node, unit: "ms" },
    { work: "A whole trivial run, runc", ours: container.run, ...besideRunc, reach: "under 2000 ms" },
    { work: "`mayfly exec -- true`, qemu", ours: vm.exec, ...besideBoot },
    { work: "A whole trivial run, qemu", ours: vm.run, ...besideBoot },
    { work: "A VM from its snapshot to its first command", ours: vm.restore, ...besideBoot },
  ];
}
