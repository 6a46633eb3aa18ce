import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { homedir, userInfo } from "node:os";
import { delimiter, isAbsolute, join, resolve } from "node:path";
import { MayflyError, messageOf } from "../core/errors.js";
import { findPlaces } from "../core/places.js";
import type { PlaceOptions } from "../run/options.js";
import { hasDaylightSaving, toCalendar } from "./calendar.js";
import type { Schedule } from "./schedule.js";
import { type Loop, placesFor, readLoop } from "./store.js";

/** Beyond the run's own time budget: for an image build, fetching and publishing. */
const SLACK_SECONDS = 3600;

/**
 * For root alone: for anyone else they imply NoNewPrivileges, which stops `newuidmap`. What masks part of /proc or
 * /dev, or restricts namespaces, setuid files or writable code, would stop runc, qemu, image builds or Node.
 */
const ROOT_HARDENING = [
  "NoNewPrivileges=yes",
  "ProtectKernelModules=yes",
  "RestrictRealtime=yes",
  "RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK",
  "CapabilityBoundingSet=~CAP_SYS_BOOT CAP_SYS_MODULE CAP_SYS_RAWIO CAP_SYS_TIME CAP_MAC_ADMIN CAP_WAKE_ALARM",
  "SystemCallFilter=~@clock @module @obsolete @raw-io @reboot @swap",
  "SystemCallErrorNumber=EPERM",
];

export interface InstallOptions {
  /** The words that start `mayfly`, with absolute paths. */
  readonly command: readonly string[];
  /** Default: system for root, else user. */
  readonly scope?: "user" | "system" | undefined;
  /** Default: where systemd looks for that scope. */
  readonly dir?: string | undefined;
  /** Whom a system unit runs as. Default: this process's user. */
  readonly user?: { readonly uid: number } | undefined;
}

export interface Installed {
  readonly scope: "user" | "system";
  readonly service: string;
  readonly timer: string;
  readonly calendar: readonly string[];
  readonly timeLimitSeconds: number;
  /** The commands that would start the timer. None of them was run. */
  readonly next: readonly string[];
}

function quoted(word: string): string {
  if (/\p{Cc}/u.test(word)) {
    const message = `${JSON.stringify(word)} has a control character, which a systemd unit cannot hold.`;
    throw new MayflyError("bad_arguments", message, "Use a path without one.");
  }
  return `"${word.replace(/["\\]/g, "\\$&").replaceAll("%", "%%")}"`;
}

/** A user's manager can give a service its own mounts only in a user namespace, inside which runc could map no ids. */
function confinement(loop: Loop, cache: string, needed: readonly string[]): string[] {
  const isInTmp = [loop.home, cache, loop.taskPath, loop.repository, ...needed].some((path) =>
    /^(file:\/\/)?(\/var)?\/tmp\//.test(path),
  );
  const local = loop.repository.startsWith("file:") ? decodeURI(new URL(loop.repository).pathname) : loop.repository;
  const writable = [loop.home, cache, ...(isAbsolute(local) ? [local] : []), ...(isInTmp ? ["/tmp", "/var/tmp"] : [])];
  return [
    "ProtectSystem=strict",
    "ProtectHome=read-only",
    ...(isInTmp ? [] : ["PrivateTmp=yes"]),
    ...writable.map((path) => `ReadWritePaths=${quoted(`-${path}`)}`),
  ];
}

function serviceFor(loop: Loop, places: PlaceOptions & { cache: string }, options: InstallOptions, seconds: number) {
  const { cache, config } = places;
  const { uid } = options.user ?? userInfo();
  const isSystem = options.scope === "system";
  const folders = (process.env.PATH ?? "").split(delimiter).filter((folder) => isAbsolute(folder));
  const environment = {
    MAYFLY_HOME: loop.home,
    MAYFLY_CACHE: cache,
    MAYFLY_CONFIG: config,
    PATH: folders.join(":"),
    // Without the user's bus, rootless runc can set no limits.
    XDG_RUNTIME_DIR: isSystem && uid !== 0 ? `/run/user/${uid}` : undefined,
  };
  const words = [...options.command, "loop", "tick", loop.name, "--due"];
  return [
    "[Unit]",
    `Description=A turn of the Mayfly loop ${loop.name}`,
    ...(isSystem ? ["Wants=network-online.target", "After=network-online.target"] : []),
    "",
    "[Service]",
    "Type=oneshot",
    ...(isSystem ? [`User=${uid}`] : []),
    "# The colon keeps a $ in a path from being read as a variable.",
    `ExecStart=${words.map((word, index) => quoted(index === 0 ? `:${word}` : word)).join(" ")}`,
    ...Object.entries(environment).flatMap(([key, value]) => (value ? `Environment=${quoted(`${key}=${value}`)}` : [])),
    "# 6: the turn awaits approval.",
    "SuccessExitStatus=6",
    `TimeoutStartSec=${seconds}`,
    "# The controller alone is told to stop, so that it can revoke its credentials and remove its sandboxes.",
    "KillMode=mixed",
    "TimeoutStopSec=120",
    "LimitCORE=0",
    "KeyringMode=private",
    ...(isSystem ? confinement(loop, cache, [...options.command, config ?? ""]) : []),
    ...(isSystem && uid === 0 ? ROOT_HARDENING : []),
  ];
}

const timerFor = ({ name }: Loop, { timezone }: Schedule, calendar: readonly string[]) => [
  "[Unit]",
  `Description=The schedule of the Mayfly loop ${name}`,
  "",
  "[Timer]",
  ...calendar.map((line) => `OnCalendar=${line}`),
  ...(hasDaylightSaving(timezone, Date.now())
    ? [
        "# systemd drops a time that daylight saving skips. This catches it; a tick with no slot due does nothing.",
        "OnCalendar=*-*-* *:00:00 UTC",
      ]
    : []),
  "AccuracySec=1s",
  "Persistent=true",
  "",
  "[Install]",
  "WantedBy=timers.target",
];

const usualFolder = (scope: Installed["scope"]) =>
  scope === "system"
    ? "/etc/systemd/system"
    : join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "systemd", "user");

/** Writes a service and a timer for a loop's schedule. It enables and starts nothing. */
export function installLoop(places: PlaceOptions, name: string, options: InstallOptions): Installed {
  const loop = readLoop(places, name);
  if (loop.schedule === undefined) {
    const remedy = "Add trigger.schedule to its task. Events reach a loop through `mayfly serve`.";
    throw new MayflyError("bad_loop", `The loop ${name} has no schedule.`, remedy);
  }
  const { scope = process.geteuid?.() === 0 ? "system" : "user" } = options;
  const usual = findPlaces();
  const config = placesFor(loop, places).config ?? (existsSync(usual.config) ? usual.config : undefined);
  const cache = resolve(places.cache ?? usual.cache);
  const calendar = toCalendar(loop.schedule);
  const timeLimitSeconds = Math.ceil(loop.timeMs / 1000) + SLACK_SECONDS;
  const serviceLines = serviceFor(
    loop,
    { cache, config: config && resolve(config) },
    { ...options, scope },
    timeLimitSeconds,
  );

  const dir = resolve(options.dir ?? usualFolder(scope));
  const unit = `mayfly-loop-${name}`;
  const [service, timer] = [join(dir, `${unit}.service`), join(dir, `${unit}.timer`)];
  try {
    // Under ProtectSystem the service could not make it.
    mkdirSync(cache, { recursive: true, mode: 0o700 });
    mkdirSync(dir, { recursive: true });
    writeFileSync(service, `${serviceLines.join("\n")}\n`);
    writeFileSync(timer, `${timerFor(loop, loop.schedule, calendar).join("\n")}\n`);
  } catch (error) {
    const remedy = "Name a folder that you may write with --dir, and copy the files from there.";
    throw new MayflyError("bad_arguments", `The units cannot be written: ${messageOf(error)}`, remedy);
  }
  const systemctl = scope === "user" ? "systemctl --user" : "systemctl";
  const next = [
    ...(dir === usualFolder(scope) ? [] : [`# First copy both files to ${usualFolder(scope)}`]),
    ...(process.geteuid?.() === 0 ? [] : ["loginctl enable-linger"]),
    `${systemctl} daemon-reload`,
    `${systemctl} enable --now ${unit}.timer`,
  ];
  return { scope, service, timer, calendar, timeLimitSeconds, next };
}
