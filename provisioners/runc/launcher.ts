import { join } from "node:path";
import { shellQuote } from "../../src/core/guest.js";
import type { SandboxSpec } from "../provisioner.js";
import type { Machine } from "./machine.js";

const AGENT_ID = 1000;
/** A disk that is thrown away needs no journal, spare superblocks or zeroed tables, and is made far sooner without. */
const MKFS_OPTIONS = [
  "-q -F -m 0 -b 4096 -i 8192",
  "-O ^has_journal,^resize_inode,sparse_super2",
  "-E lazy_itable_init=1,nodiscard,num_backup_sb=0",
].join(" ");

/** What a sandbox keeps in its folder, beside `config.json`. */
export const filesOf = (folder: string, id: string) => ({
  runcRoot: join(folder, "runc"),
  container: join(folder, "runc", id),
  disk: join(folder, "disk"),
  launcherId: join(folder, "launcher"),
});

export function runcCommand({ runc, cgroups }: Machine, runcRoot: string): string {
  return `${shellQuote(runc)} --root ${shellQuote(runcRoot)}${cgroups.slice ? " --systemd-cgroup" : ""}`;
}

/** Puts the root file system and the writable folders in `stage`, or exits. For a private mount namespace. */
export function stagingScript(spec: SandboxSpec, machine: Machine, folder: string, stage: string): string {
  const { firstUid, firstGid, mkfs } = machine;
  const disk = shellQuote(filesOf(folder, spec.id).disk);
  const bytes = spec.limits.diskBytes;
  const mountScratch = mkfs
    ? `${shellQuote(mkfs)} ${MKFS_OPTIONS} ${disk} ${Math.floor(bytes / 1024)}k >/dev/null
mount -n -t ext4 -o loop,nosuid,nodev,noatime,nobarrier,noinit_itable ${disk} ${stage}
rm ${disk}`
    : `mount -n -t tmpfs -o nosuid,nodev,mode=755,size=${bytes},nr_inodes=${Math.ceil(bytes / 8192)} scratch ${stage}`;
  return `set -e
umask 022
${mountScratch}
cd ${stage}
mkdir workspace home rootfs
mkdir -m 1777 tmp var-tmp
# With a plus, an id is not first looked up as a name.
chown +${firstUid + AGENT_ID}:+${firstGid + AGENT_ID} workspace home
chown +${firstUid}:+${firstGid} tmp var-tmp
mount -n --bind ${shellQuote(spec.image.rootfs)} rootfs`;
}

/**
 * The script that owns a container. It runs in a private mount namespace, so its mounts go when it does. Descriptor 3
 * is the SSH stream. When stdin closes, because the controller is done or dead, it removes the container.
 */
export function launcherScript(spec: SandboxSpec, machine: Machine, folder: string, stage: string): string {
  const runc = runcCommand(machine, filesOf(folder, spec.id).runcRoot);
  return `${stagingScript(spec, machine, folder, stage)}
set +e
# --keep leaves the cgroup, which counts memory kills, until the container is deleted.
${runc} run --keep --bundle ${shellQuote(folder)} ${spec.id} <&3 >&3 3>&- &
exec 3>&- 2>/dev/null
read -r _
# A container that is not there yet ends when it finds its stream closed.
${runc} kill ${spec.id} KILL
wait
exec ${runc} delete --force ${spec.id}`;
}

/** Nothing else of the controller's environment reaches `runc`. */
export function launcherEnvironment(): NodeJS.ProcessEnv {
  const { XDG_RUNTIME_DIR, DBUS_SESSION_BUS_ADDRESS, PATH = "" } = process.env;
  const folders = [...PATH.split(":").filter((folder) => folder.startsWith("/")), "/usr/sbin", "/sbin"];
  return { PATH: folders.join(":"), XDG_RUNTIME_DIR, DBUS_SESSION_BUS_ADDRESS };
}
