// The parts of the probe that copy things into a record. r6 always points at this processor's scratch space.
import { MAX_ARGUMENT_BYTES, MAX_ARGUMENTS, MAX_ARGUMENTS_BYTES } from "./calls.js";
import {
  type Code,
  call,
  type Field,
  finish,
  load,
  loadFunction,
  type Operand,
  type Register,
  type Size,
  set,
  store,
  when,
} from "./ebpf.js";
import { AT_FDCWD, TEXT, WALK_END } from "./records.js";

/** Offsets in the scratch space, which starts with a copy of the calling thread's registers. */
export const SLOT = {
  workingFolder: 160,
  task: 168,
  value: 176,
  pointer: 184,
  descriptor: 192,
  dentry: 200,
  mount: 208,
  rootDentry: 216,
  rootMount: 224,
  walkEnd: 232,
  length: 240,
  limit: 248,
  record: 256,
};
/** Where the stack holds r6, which is how a loop's body gets it. */
export const SCRATCH_ON_STACK = -24;

export const PATH_MAX = 4096;
const NAME_MAX = 256;
const MAX_WALK_BYTES = 2 * PATH_MAX;
/** No record comes near it, but the kernel wants proof. */
export const MAX_RECORD_BYTES = 20_000;
export const SCRATCH_BYTES = SLOT.record + MAX_RECORD_BYTES + 2 * PATH_MAX;

export const get = (to: Register, slot: number, size?: Size): Code => load(to, "r6", slot, size);
export const put = (slot: number, value: Register | number, size?: Size): Code => store("r6", slot, value, size);
export const copy = (to: number, from: number, size?: Size): Code => [get("r1", from, size), put(to, "r1", size)];

/** Copies from the address in r3. What cannot be read is zeros. */
export const fetchInto = (slot: number, memory: "user" | "kernel", bytes = 8): Code => [
  set("r1", "=", "r6"),
  set("r1", "+=", slot),
  set("r2", "=", bytes),
  call(`probe_read_${memory}`),
];

/** Reads a field of the kernel's structure at which `from` points. More than one field means one inside the other. */
export const follow = (to: number, from: number, ...fields: Field[]): Code => [
  get("r3", from),
  fields.map((field) => set("r3", "+=", field)),
  fetchInto(to, "kernel"),
];

export const getLength = (to: Register): Code => [
  get(to, SLOT.length),
  when(to, ">", MAX_RECORD_BYTES, set(to, "=", MAX_RECORD_BYTES)),
];
const pointAtEnd = [getLength("r1"), set("r1", "+=", "r6"), set("r1", "+=", SLOT.record)];
export const lengthen = (bytes: Operand): Code => [
  get("r1", SLOT.length),
  set("r1", "+=", bytes),
  put(SLOT.length, "r1"),
];
const codeOf = (text: string) => Buffer.from(text.padEnd(4, "\0")).readInt32LE();

/** From the address in r3. A null pointer is an empty text. */
export const appendText = (memory: "user" | "kernel", most: number): Code => [
  set("r0", "=", 1),
  pointAtEnd,
  store("r1", 0, codeOf(TEXT.read), 4),
  when("r3", "!=", 0, set("r1", "+=", 1), set("r2", "=", most + 1), call(`probe_read_${memory}_str`)),
  when("r0", "signed <", 0, pointAtEnd, store("r1", 0, codeOf(TEXT.unreadable), 4), set("r0", "=", 1)),
  // Some kernels do not count the NUL of an empty text.
  when("r0", "==", 0, set("r0", "=", 1)),
  set("r0", "+=", 1),
  lengthen("r0"),
];

const [GO_ON, STOP] = [finish(0), finish(1)];

/** r1 has the turn's number as the body starts. */
function repeat(turns: number, mostBytes: number, body: Code): Code {
  const isFull = [get("r1", SLOT.length), get("r2", SLOT.limit), when("r1", ">", "r2", STOP)];
  return [
    [get("r1", SLOT.length), set("r1", "+=", mostBytes), put(SLOT.limit, "r1")],
    [set("r1", "=", turns), loadFunction("r2", [load("r6", "r2", 0), body, isFull, GO_ON])],
    [set("r3", "=", "r10"), set("r3", "+=", SCRATCH_ON_STACK), set("r4", "=", 0), call("loop")],
  ];
}

const ifSame = (one: number, other: number, ...body: Code[]) => [
  [get("r1", one), get("r2", other)],
  when("r1", "==", "r2", body),
];

/** A `vfsmount` lies inside its `mount`. */
const leaveMount = [
  [get("r1", SLOT.mount), set("r1", "-=", "mount.mnt"), put(SLOT.mount, "r1")],
  follow(SLOT.dentry, SLOT.mount, "mount.mnt_mountpoint"),
  follow(SLOT.value, SLOT.mount, "mount.mnt_parent"),
  ifSame(SLOT.value, SLOT.mount, STOP),
  [set("r1", "+=", "mount.mnt"), put(SLOT.mount, "r1")],
];

const walkToRoot = repeat(MAX_WALK_BYTES, MAX_WALK_BYTES, [
  [get("r1", SLOT.dentry), when("r1", "==", 0, STOP)],
  ifSame(
    SLOT.dentry,
    SLOT.rootDentry,
    ifSame(SLOT.mount, SLOT.rootMount, put(SLOT.walkEnd, codeOf(WALK_END.root)), STOP),
  ),
  follow(SLOT.value, SLOT.mount, "vfsmount.mnt_root"),
  ifSame(SLOT.dentry, SLOT.value, leaveMount, GO_ON),
  follow(SLOT.value, SLOT.dentry, "dentry.d_name", "qstr.name"),
  [pointAtEnd, set("r2", "=", NAME_MAX), get("r3", SLOT.value), call("probe_read_kernel_str")],
  [when("r0", "signed <", 1, STOP), lengthen("r0")],
  follow(SLOT.value, SLOT.dentry, "dentry.d_parent"),
  ifSame(SLOT.value, SLOT.dentry, put(SLOT.walkEnd, codeOf(WALK_END.apart)), STOP),
  put(SLOT.dentry, "r1"),
]);

/** Leaves in `SLOT.pointer` the open file that has `SLOT.descriptor`, or zero. */
export const findFile: Code = [
  follow(SLOT.value, SLOT.task, "task_struct.files"),
  follow(SLOT.value, SLOT.value, "files_struct.fdt"),
  follow(SLOT.pointer, SLOT.value, "fdtable.max_fds"),
  follow(SLOT.value, SLOT.value, "fdtable.fd"),
  [get("r3", SLOT.descriptor, 4), get("r2", SLOT.pointer, 4), put(SLOT.pointer, 0)],
  when(
    "r3",
    "<",
    "r2",
    set("r3", "<<=", 3),
    get("r2", SLOT.value),
    set("r3", "+=", "r2"),
    fetchInto(SLOT.pointer, "kernel"),
  ),
];

/** The kernel's own path for `SLOT.descriptor`, which may be `AT_FDCWD`. */
export const appendWalk: Code = [
  follow(SLOT.pointer, SLOT.task, "task_struct.fs"),
  follow(SLOT.rootDentry, SLOT.pointer, "fs_struct.root", "path.dentry"),
  follow(SLOT.rootMount, SLOT.pointer, "fs_struct.root", "path.mnt"),
  [get("r1", SLOT.pointer), set("r1", "+=", "fs_struct.pwd"), put(SLOT.pointer, "r1")],
  [get("r1", SLOT.descriptor, 4), set("r1", "-=", AT_FDCWD), set("r1", "<<=", 32)],
  when("r1", "!=", 0, findFile, get("r1", SLOT.pointer), set("r1", "+=", "file.f_path"), put(SLOT.pointer, "r1")),
  follow(SLOT.dentry, SLOT.pointer, "path.dentry"),
  follow(SLOT.mount, SLOT.pointer, "path.mnt"),
  put(SLOT.walkEnd, codeOf(WALK_END.unknown)),
  walkToRoot,
  [pointAtEnd, get("r2", SLOT.walkEnd), store("r1", 0, "r2", 4), lengthen(WALK_END.root.length + 1)],
];

/** What the kernel may put before a script's arguments: for each of five interpreters, its path and its option. */
const [PREFIX_ARGUMENTS, PREFIX_BYTES] = [10, 6 * MAX_ARGUMENT_BYTES];

/** From the list at `SLOT.pointer`. It goes past each cap, so that the reader can tell what was cut. */
export const appendArguments = (most = PREFIX_ARGUMENTS + MAX_ARGUMENTS + 1): Code =>
  repeat(most, PREFIX_BYTES + MAX_ARGUMENTS_BYTES + 2 * (MAX_ARGUMENT_BYTES + 1), [
    [set("r1", "<<=", 3), get("r3", SLOT.pointer), when("r3", "==", 0, STOP), set("r3", "+=", "r1")],
    fetchInto(SLOT.value, "user"),
    when("r0", "!=", 0, set("r3", "=", -1), appendText("user", 1), STOP),
    [get("r3", SLOT.value), when("r3", "==", 0, STOP), appendText("user", MAX_ARGUMENT_BYTES + 1)],
  ]);
