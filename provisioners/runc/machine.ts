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

export function inspectMachine(): Machine {
  const rootless = process.geteuid?.() !== 0;
  const runc = requireProgram("runc", "runc");
  const unshare = requireProgram("unshare", "util-linux");
  requireProgram("mount", "mount");
  const firstUid = findSubordinateIds("/etc/subuid");
  const firstGid = findSubordinateIds("/etc/subgid");
  const hardLimit = /^Max open files +\S+ +(\d+)/m.exec(readIfPresent("/proc/self/limits"))?.[1];
  const common = { rootless, runc, unshare, openFiles: Math.min(MAX_OPEN_FILES, Number(hardLimit ?? MAX_OPEN_FILES)) };
  if (!rootless) {
    return {
      ...common,
      outerNamespaces: ["--mount"],
      firstUid: firstUid ?? FALLBACK_FIRST_ID,
      firstGid: firstGid ?? FALLBACK_FIRST_ID,
      mkfs: existsSync("/dev/loop-control") ? requireProgram("mkfs.ext4", "e2fsprogs") : undefined,
      cgroups: findRootCgroups(),
    };
  }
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
function findSubordinateIds(file: string): number | undefined {
  const owners = [userName(), String(process.geteuid?.())];
  const [, first, count] =
    readIfPresent(file)
      .split("\n")
      .map((line) => line.split(":"))
      .find(([owner = ""]) => owners.includes(owner)) ?? [];
  return Number(first) > 0 && Number(count) > GUEST_IDS ? Number(first) : undefined;
}

const hasUnifiedCgroups = () => existsSync("/sys/fs/cgroup/cgroup.controllers");

function listControllers(cgroup: string): Controller[] {
  const offered = readIfPresent(`/sys/fs/cgroup/${cgroup}/cgroup.controllers`).split(/\s+/);
  return CONTROLLERS.filter((controller) => offered.includes(controller));
}

function findRootCgroups(): Cgroups {
  if (!hasUnifiedCgroups()) {
    return {
      controllers: CONTROLLERS.filter((controller) => existsSync(`/sys/fs/cgroup/${controller}/tasks`)),
      limitsSwap: existsSync("/sys/fs/cgroup/memory/memory.memsw.limit_in_bytes"),
    };
  }
  const slice = existsSync("/run/systemd/system") ? { slice: "system.slice" } : {};
  return { controllers: listControllers(""), limitsSwap: true, ...slice };
}

function findUserCgroups(): Cgroups {
  const uid = process.geteuid?.();
  const hasSession = process.env.XDG_RUNTIME_DIR && existsSync(`${process.env.XDG_RUNTIME_DIR}/bus`);
  const controllers = hasSession ? listControllers(`user.slice/user-${uid}.slice/user@${uid}.service`) : [];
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
