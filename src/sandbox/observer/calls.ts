// The system calls that name a file, for both observers.

export type Action =
  | "open"
  | "create"
  | "truncate"
  | "delete"
  | "rename"
  | "mkdir"
  | "node"
  | "symlink"
  | "link"
  | "mode"
  | "execute"
  | "chdir"
  /** Makes no event, and is observed only for `TraceOptions.onUse`. */
  | "look";

/**
 * Each has its number on x86-64, and a letter for each argument: a folder's `d`escriptor, a `p`ath, a symlink's
 * `t`arget, `f`lags, a pointer to flags (`h`), or a program's `a`rguments.
 */
const SIGNATURES: Readonly<Record<Action, string>> = {
  open: "open:2:pf openat:257:dpf openat2:437:dph",
  create: "creat:85:p",
  truncate: "truncate:76:p",
  delete: "unlink:87:p unlinkat:263:dp rmdir:84:p",
  rename: "rename:82:pp renameat:264:dpdp renameat2:316:dpdpf",
  mkdir: "mkdir:83:p mkdirat:258:dp",
  node: "mknod:133:p mknodat:259:dp",
  symlink: "symlink:88:tp symlinkat:266:tdp",
  link: "link:86:pp linkat:265:dpdpf",
  mode: "chmod:90:p fchmod:91:d fchmodat:268:dp fchmodat2:452:dp",
  execute: "execve:59:pa execveat:322:dpa",
  chdir: "chdir:80:p fchdir:81:d",
  look: `stat:4:p lstat:6:p newfstatat:262:dp statx:332:dp access:21:p faccessat:269:dp faccessat2:439:dp readlink:89:p
    readlinkat:267:dp utimensat:280:dp`,
};

/** All but `number` are positions among the call's arguments. */
export interface Signature {
  readonly name: string;
  readonly action: Action;
  readonly number: number;
  /** Without `folder`, the path starts in the working folder. Without `path`, the descriptor itself is meant. */
  readonly places: readonly { readonly folder: number | undefined; readonly path: number | undefined }[];
  readonly target: number | undefined;
  readonly flags: number | undefined;
  readonly flagsArePointedAt: boolean;
  readonly argv: number | undefined;
}

function readSignature(action: Action, text: string): Signature {
  const [name = "", number, letters = ""] = text.split(":");
  const find = (letter: RegExp) => letter.exec(letters)?.index;
  const places = Array.from(letters.matchAll(/dp?|p/g), ({ 0: found, index }) => ({
    folder: found === "p" ? undefined : index,
    path: found === "d" ? undefined : index + found.length - 1,
  }));
  const [target, flags, argv] = [find(/t/), find(/[fh]/), find(/a/)];
  return { name, action, number: Number(number), places, target, flags, flagsArePointedAt: /h/.test(letters), argv };
}

export const FILE_CALLS: readonly Signature[] = Object.entries(SIGNATURES).flatMap(([action, texts]) =>
  texts.split(/\s+/).map((text) => readSignature(action as Action, text)),
);

/** With their values on x86-64. */
export const FLAGS = {
  O_WRONLY: 0o1,
  O_RDWR: 0o2,
  O_ACCMODE: 0o3,
  O_CREAT: 0o100,
  O_EXCL: 0o200,
  O_TRUNC: 0o1000,
  O_PATH: 0o1000_0000,
  O_TMPFILE: 0o2000_0000,
  RENAME_EXCHANGE: 0x2,
  AT_SYMLINK_FOLLOW: 0x400,
};

/** An observer cuts each argument of a program at this many bytes. */
export const MAX_ARGUMENT_BYTES = 512;
/** strace has one limit for both. */
export const MAX_ARGUMENTS = MAX_ARGUMENT_BYTES;
/** Of all of a program's arguments together. The rest are counted as one `…`. */
export const MAX_ARGUMENTS_BYTES = 8192;
