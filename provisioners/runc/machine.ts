import { existsSync, readFileSync, realpathSync } from "node:fs";
import { userInfo } from "node:os";
import { MayflyError } from "../../src/core/errors.js";
import { requireProgram } from "../../src/core/programs.js";
import { MAX_OPEN_FILES } from "./limits.js";

/** A usual range has 65536 ids, of which `unshare --map-auto` leaves this many beside the user's own. */
export const GUEST_IDS = 65_535;
/** For a root with no range of its own: above those that `useradd` and systemd hand out. */
const FALLBACK_FIRST_ID = 0x7000_0000;
const STAGES = ["/mnt", "/media", "/srv", "/opt"];

export type Controller = "memory" | "cpu" | "pids";
const CONTROLLERS: readonly Controller[] = ["memory", "cpu", "pids"];

export interface Cgroups {
  /** Those that we may set limits with. */
  readonly controllers: readonly Controller[];
  /** Set where systemd owns the hierarchy. */
  readonly slice?: string;
  readonly limitsSwap: boolean;
}

/** How this machine, and this user, can run a container. */
export interface Machine {
  readonly rootless: boolean;
  readonly runc: string;
  readonly unshare: string;
  /** For `unshare`: the namespaces that `runc` runs in. */
  readonly outerNamespaces: readonly string[];
  /** What guest root is, in those namespaces. */
  readonly firstUid: number;
  readonly firstGid: number;
  /** Absent where we may not make a loop device. */
  readonly mkfs: string | undefined;
  readonly cgroups: Cgroups;
  readonly openFiles: number;
}

/** A machine's files: this one's, or a copy of another's. A missing file reads as empty. */
export interface FileView {
  exists(path: string): boolean;
  read(path: string): string;
}

const OWN_FILES: FileView = { exists: existsSync, read: (path) => readIfPresent(path) };

/** All that `inspectAsRoot` looks at. */
export const INSPECTED_PATHS = {
  read: ["/etc/subuid", "/etc/subgid", "/proc/self/limits", "/sys/fs/cgroup/cgroup.controllers"],
  tested: [
    "/dev/loop-control",
    "/run/systemd/system",
    "/sys/fs/cgroup/memory/memory.memsw.limit_in_bytes",
    ...CONTROLLERS.map((controller) => `/sys/fs/cgroup/${controller}/tasks`),
  ],
};

export function inspectAsRoot(files: FileView, findOrThrow: typeof requireProgram): Machine {
  const owners = ["root", "0"];
  return {
    ...inspectForAnyUser(files, findOrThrow),
    rootless: false,
    outerNamespaces: ["--mount"],
    firstUid: findSubordinateIds(files.read("/etc/subuid"), owners) ?? FALLBACK_FIRST_ID,
    firstGid: findSubordinateIds(files.read("/etc/subgid"), owners) ?? FALLBACK_FIRST_ID,
    mkfs: files.exists("/dev/loop-control") ? findOrThrow("mkfs.ext4", "e2fsprogs") : undefined,
    cgroups: findRootCgroups(files),
  };
}

function inspectForAnyUser(files: FileView, findOrThrow: typeof requireProgram) {
  const runc = findOrThrow("runc", "runc");
  const unshare = findOrThrow("unshare", "util-linux");
  findOrThrow("mount", "mount");
  const hardLimit = /^Max open files +\S+ +(\d+)/m.exec(files.read("/proc/self/limits"))?.[1];
  return { runc, unshare, openFiles: Math.min(MAX_OPEN_FILES, Number(hardLimit ?? MAX_OPEN_FILES)) };
}

export function inspectMachine(): Machine {
  if (process.geteuid?.() === 0) return inspectAsRoot(OWN_FILES, requireProgram);
  const common = { ...inspectForAnyUser(OWN_FILES, requireProgram), rootless: true };
  const owners = [userName(), String(process.geteuid?.())];
  const firstUid = findSubordinateIds(readIfPresent("/etc/subuid"), owners);
  const firstGid = findSubordinateIds(readIfPresent("/etc/subgid"), owners);
  requireProgram("newuidmap", "uidmap");
  if (firstUid === undefined || firstGid === undefined) {
    throw new MayflyError(
      "provisioner_unavailable",
      `The user ${userName()} has no range of 65536 subordinate ids in /etc/subuid and /etc/subgid.`,
      `Add a free range, such as with \`sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 ${userName()}\`.`,
    );
  }
  const outerNamespaces = ["--user", "--map-root-user", "--map-auto", "--mount"];
  return { ...common, outerNamespaces, firstUid: 1, firstGid: 1, mkfs: undefined, cgroups: findUserCgroups() };
}

/**
 * A folder to mount over, seen only by `runc`. Guest root must be able to reach its root file system, and the cache is
 * often under a home that it may not enter.
 */
export function chooseStage(neededPaths: readonly string[]): string {
  const needed = neededPaths.flatMap((path) => [path, realpathSync(path)]);
  const isFree = (stage: string) => !needed.some((path) => `${path}/`.startsWith(`${realpathSync(stage)}/`));
  const stage = STAGES.filter((folder) => existsSync(folder)).find(isFree);
  if (stage !== undefined) return stage;
  const message = `runc needs one of ${STAGES.join(", ")} to exist and to hold none of Mayfly's files.`;
  throw new MayflyError("provisioner_unavailable", message, "Make one of them, as an empty folder.");
}

/** The first range, which is the one that `unshare --map-auto` takes. */
function findSubordinateIds(ranges: string, owners: readonly string[]): number | undefined {
  const [, first, count] =
    ranges
      .split("\n")
      .map((line) => line.split(":"))
      .find(([owner = ""]) => owners.includes(owner)) ?? [];
  return Number(first) > 0 && Number(count) > GUEST_IDS ? Number(first) : undefined;
}

function listControllers(offer: string): Controller[] {
  const offered = offer.split(/\s+/);
  return CONTROLLERS.filter((controller) => offered.includes(controller));
}

function findRootCgroups(files: FileView): Cgroups {
  const unified = "/sys/fs/cgroup/cgroup.controllers";
  if (!files.exists(unified)) {
    return {
      controllers: CONTROLLERS.filter((controller) => files.exists(`/sys/fs/cgroup/${controller}/tasks`)),
      limitsSwap: files.exists("/sys/fs/cgroup/memory/memory.memsw.limit_in_bytes"),
    };
  }
  const slice = files.exists("/run/systemd/system") ? { slice: "system.slice" } : {};
  return { controllers: listControllers(files.read(unified)), limitsSwap: true, ...slice };
}

function findUserCgroups(): Cgroups {
  const uid = process.geteuid?.();
  const hasSession = process.env.XDG_RUNTIME_DIR && existsSync(`${process.env.XDG_RUNTIME_DIR}/bus`);
  const offer = `/sys/fs/cgroup/user.slice/user-${uid}.slice/user@${uid}.service/cgroup.controllers`;
  const controllers = hasSession ? listControllers(readIfPresent(offer)) : [];
  return { controllers, limitsSwap: true, ...(controllers.length > 0 && { slice: "user.slice" }) };
}

function userName(): string {
  try {
    return userInfo().username;
  } catch {
    return String(process.geteuid?.());
  }
}

export const readIfPresent = (path: string): string => {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
};
