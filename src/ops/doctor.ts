import { existsSync, statfsSync, statSync } from "node:fs";
import { dirname, isAbsolute } from "node:path";
import type { Provisioner, Shortfall } from "../../provisioners/provisioner.js";
import { type Provisioners, selectProvisioner } from "../../provisioners/select.js";
import { MayflyError, toMayflyError } from "../base/errors.js";
import type { Places } from "../base/places.js";
import { findProgram, requireProgram } from "../base/programs.js";
import { formatBytes, formatDuration } from "../base/units.js";
import { type Operator, provisionersOf } from "../engine/operator.js";
import type { RunListeners } from "../engine/options.js";
import { listImages } from "../images/updates.js";
import { howToAllowUserNamespaces, lacksUserNamespaces } from "../jail/user-namespaces.js";
import type { RunResult } from "../journal/result.js";
import { runGit } from "../repo/git.js";
import type { Config } from "../spec/config/index.js";
import { grantSandbox } from "../spec/grant/index.js";
import { trySandbox } from "./trial-sandbox.js";

const LEAST_FREE_BYTES = 3e9;

/** Debian's packages, each with a program or a file that shows it is there. */
const PACKAGES = {
  git: "git",
  bubblewrap: "bwrap",
  "openssh-client": "ssh-keygen",
  "util-linux": "unshare",
  uidmap: "newuidmap",
  mmdebstrap: "mmdebstrap",
  "debian-archive-keyring": "/usr/share/keyrings/debian-archive-keyring.gpg",
};

export interface Finding {
  readonly subject: string;
  /** `fail` means that no run can work until it is mended. */
  readonly status: "ok" | "warn" | "fail";
  readonly message: string;
  readonly remedy?: string;
}

export async function attempt(
  subject: string,
  look: () => Promise<string> | string,
  ifNot: Finding["status"] = "fail",
): Promise<Finding> {
  try {
    return { subject, status: "ok", message: await look() };
  } catch (error) {
    const { message, remedy } = toMayflyError(error);
    return { subject, status: ifNot, message, remedy };
  }
}

async function examineProvisioner(provisioner: Provisioner, signal: AbortSignal): Promise<Finding> {
  const subject = provisioner.name;
  const availability = await provisioner.probe(signal);
  if (!availability.available) {
    const { message, remedy } = availability.obstacle;
    return { subject, status: "warn", message, remedy };
  }
  if (availability.isolation !== "vm-emulated")
    return { subject, status: "ok", message: `makes a ${availability.isolation}` };
  return {
    subject,
    status: "warn",
    message: "makes only an emulated VM, which is slow and which QEMU does not treat as a security boundary",
    remedy:
      "For a real VM, use a machine where KVM works, and give your user access to /dev/kvm. To probe again, delete vm/kvm-probe-* in the cache.",
  };
}

const examineSecrets = ({ secrets, path }: Config): Finding[] =>
  [...secrets.values()]
    .filter(({ repos }) => repos === undefined)
    .map(({ name }) => ({
      subject: "secret",
      status: "warn",
      message: `any task may ask for ${name}`,
      remedy: `List the repositories that may use it under secrets.${name}.repos in ${path}.`,
    }));

function examineFolder(subject: keyof Places, folder: string): Finding {
  let existing = folder;
  while (!existsSync(existing)) existing = dirname(existing);
  const { bavail, bsize } = statfsSync(existing);
  const message = `${folder}, ${formatBytes(Math.floor((bavail * bsize) / 1e6) * 1e6)} free`;
  if (bavail * bsize < LEAST_FREE_BYTES) {
    return { subject, status: "warn", message, remedy: `Free some space, or move MAYFLY_${subject.toUpperCase()}.` };
  }
  if (subject === "home" && existing === folder && (statSync(folder).mode & 0o077) !== 0) {
    return {
      subject,
      status: "warn",
      message: `${message}, open to other users`,
      remedy: `Run \`chmod 700 ${folder}\`.`,
    };
  }
  return { subject, status: "ok", message };
}

function examinePackages(provisioners: Provisioners): Finding {
  const theirs = Object.values(provisioners).flatMap(({ packages = {} }) => Object.entries(packages));
  const missing = [...Object.entries(PACKAGES), ...theirs]
    .filter(([, sign]) => !(isAbsolute(sign) ? existsSync(sign) : findProgram(sign)))
    .map(([name]) => name);
  if (missing.length === 0) return { subject: "system", status: "ok", message: "has every package" };
  return {
    subject: "system",
    status: "warn",
    message: `lacks ${missing.join(", ")}`,
    remedy: `On Debian or Ubuntu, run \`sudo apt-get install --no-install-recommends ${missing.join(" ")}\`.`,
  };
}

async function describeGit(): Promise<string> {
  const version = await runGit({}, ["--version"], {});
  const [major = 0, minor = 0] = (version.match(/\d+/g) ?? []).map(Number);
  if (major > 2 || minor >= 38) return version;
  throw new MayflyError("missing_program", `${version} is too old.`, "Install git 2.38 or later.");
}

async function describeImages({ places, config }: Operator): Promise<string> {
  const images = await listImages(places.cache);
  const age = (builtAt: Date) => Date.now() - builtAt.getTime();
  if (!images.some(({ builtAt }) => age(builtAt) < config.images.maxAgeMs)) {
    requireProgram("mmdebstrap", "mmdebstrap");
    if (await lacksUserNamespaces()) {
      const message = "This machine restricts user namespaces, so only docker can build an image, in its engine.";
      throw new MayflyError("image_build_failed", message, howToAllowUserNamespaces());
    }
    return "the next run builds one; `mayfly image build` does it now";
  }
  return images.map(({ name, builtAt }) => `${name}, built ${formatDuration(age(builtAt))} ago`).join("; ");
}

/** Starts a real sandbox, which builds the image if there is none, and names each limit that will not hold. */
async function examineSandbox(
  start: () => Promise<RunResult>,
  shortfalls: readonly Shortfall[],
  ifNot: Finding["status"],
): Promise<Finding[]> {
  const describe = async () => {
    const { provisioner, unenforced } = await start();
    const inherent = unenforced.filter((sentence) => !shortfalls.some(({ message }) => message === sentence));
    return [`${provisioner} started one, ran a program in it, and removed it`, ...inherent].join("\n");
  };
  return [
    await attempt("sandbox", describe, ifNot),
    ...shortfalls.map((shortfall) => ({ subject: "limit", status: "warn" as const, ...shortfall })),
  ];
}

/** Says what this machine can run, and how to mend what it cannot. */
export async function examineMachine(
  operator: Operator,
  listeners: RunListeners,
  signal: AbortSignal,
): Promise<Finding[]> {
  const { places, config } = operator;
  const provisioners = provisionersOf(operator, listeners);
  const { vmRequiredBy } = grantSandbox({ value: {}, originOf: () => "" }, { ceilings: config.ceilings, policies: [] });
  // A machine that only sends runs to a fleet needs no sandbox.
  const ifNoSandbox = config.fleet ? "warn" : "fail";
  let ofSandbox: Finding[] = [];
  const describeChoice = async () => {
    const {
      provisioner,
      explanation,
      shortfalls = [],
    } = await selectProvisioner(provisioners, { choice: "auto", vmRequiredBy }, signal);
    const start = () => trySandbox(operator, listeners, signal);
    ofSandbox = await examineSandbox(start, shortfalls, ifNoSandbox);
    return explanation?.replace(/^auto took/, "takes") ?? `takes ${provisioner.name}`;
  };
  const choice = await attempt("auto", describeChoice, ifNoSandbox);
  signal.throwIfAborted();
  return [
    {
      subject: "config",
      status: "ok",
      message: config.files.map(({ path }) => path).join(", and ") || `none at ${config.path}, and none needed`,
    },
    ...examineSecrets(config),
    examineFolder("home", places.home),
    examineFolder("cache", places.cache),
    ...(process.platform === "linux" ? [examinePackages(provisioners)] : []),
    await attempt("git", describeGit),
    // Without mmdebstrap, docker can still build an image inside its engine.
    await attempt("image", () => describeImages(operator), "warn"),
    ...(await Promise.all(
      Object.values(provisioners)
        .filter(({ isConfigured }) => isConfigured)
        .map((each) => examineProvisioner(each, signal)),
    )),
    choice,
    ...ofSandbox,
  ];
}
