// Turns the kernel observer's records into what the interpreter takes.
import { SocketAddress } from "node:net";
import { constants } from "node:os";
import { WORKSPACE } from "../../../../sandbox/layout.js";
import { FILE_CALLS, MAX_ARGUMENT_BYTES, type Signature } from "../../../../sandbox/observer/calls.js";
import { ADDRESS_BYTES, AT_FDCWD, HEADER, KIND, NETWORK_CALLS } from "../../../../sandbox/observer/records.js";
import type { Bytes } from "../bytes.js";
import { DROPS_PRIVILEGES } from "../commands.js";
import { kernelObserverFailed } from "../errors.js";
import type { Interpreter } from "../interpreter.js";
import { type NetworkCall, type Process, UNKNOWN } from "../observed.js";
import { Fields } from "./fields.js";

const SIGNATURES = new Map(FILE_CALLS.map((signature) => [signature.number, signature]));
const ERRNOS = new Map(Object.entries(constants.errno).map(([name, number]) => [-number, name]));
const EXECVE = 59;
const FAMILY = { ipv4: 2, ipv6: 10 };

const errnoOfResult = (result: number) => (result < 0 ? (ERRNOS.get(result) ?? "EINTR") : undefined);
const fieldsOf = (record: Buffer) => new Fields(record.toString("latin1", HEADER.bytes));

/** A call that has not returned. */
interface Begun {
  readonly signature: Signature;
  readonly process: Process;
  readonly folders: readonly Bytes[];
  /** What a program to run is to be called. */
  readonly name: Bytes | undefined;
}

/** When two threads try to run a program at once, the one that is known may be the one that lost. */
function raced(): Begun {
  const signature = SIGNATURES.get(EXECVE) as Signature;
  const process = { program: UNKNOWN, folder: { path: UNKNOWN }, isOurs: false };
  return { signature, process, folders: [], name: undefined };
}

export class KernelCalls {
  /** Whether any command has been seen to start. */
  hasSeenStep = false;
  /** By thread. */
  readonly #begun = new Map<number, Begun>();
  /** By process, since a thread that runs a program takes its leader's id. */
  readonly #executing = new Map<number, number>();

  constructor(private readonly interpreter: Interpreter) {}

  take(record: Buffer): void {
    const [kind, thread] = [record.readUInt16LE(HEADER.kind), record.readInt32LE(HEADER.thread)];
    if (kind === KIND.began) this.#begin(thread, record);
    else if (kind === KIND.returned) this.#return(thread, record);
    else if (kind === KIND.executed) this.#execute(thread, record);
    else if (kind === KIND.forked) this.#fork(thread, record.readInt32LE(HEADER.first));
    else if (kind === KIND.exited) this.#leave(thread);
    else if (kind === KIND.network && record.length === HEADER.bytes + ADDRESS_BYTES)
      this.interpreter.takeNetworkCall(this.#processOf(thread), readNetworkCall(record));
    else throw kernelObserverFailed("it sent a record of no known kind.");
  }

  /** One whose birth was not seen has just been given its mark. */
  #processOf(thread: number): Process {
    const { processes } = this.interpreter;
    const process = processes.get(thread) ?? { program: DROPS_PRIVILEGES, folder: { path: WORKSPACE }, isOurs: true };
    if (process.isOurs) processes.set(thread, process);
    return process;
  }

  #fork(thread: number, child: number): void {
    const { program, folder } = this.#processOf(thread);
    this.interpreter.processes.set(child, { program, folder: { ...folder }, isOurs: false });
  }

  #leave(thread: number): void {
    this.interpreter.processes.delete(thread);
    this.#begun.delete(thread);
  }

  #begin(thread: number, record: Buffer): void {
    const signature = SIGNATURES.get(record.readUInt16LE(HEADER.call));
    if (!signature) throw kernelObserverFailed("it told of a call that it was not to watch.");
    const [process, fields] = [this.#processOf(thread), fieldsOf(record)];
    const folders = signature.places.map((_, index) => {
      const folder = fields.walk() ?? UNKNOWN;
      if (record.readInt32LE(index ? HEADER.second : HEADER.first) === AT_FDCWD) process.folder.path = folder;
      return folder;
    });
    this.#begun.set(thread, { signature, process, folders, name: fields.text() });
    if (signature.action === "execute") this.#executing.set(record.readInt32LE(HEADER.process), thread);
  }

  #return(thread: number, record: Buffer): void {
    const begun = this.#begun.get(thread);
    this.#begun.delete(thread);
    // A program that did start has a record of its own, in place of this one.
    if (begun?.signature.action === "execute") this.#executing.delete(record.readInt32LE(HEADER.process));
    const errno = errnoOfResult(record.readInt32LE(HEADER.result));
    // A call that a seccomp filter answered never began.
    if (!begun || !this.interpreter.caresAbout(errno)) return;
    const { signature, process, folders } = begun;
    const fields = fieldsOf(record);
    const target = signature.target === undefined ? undefined : (fields.text() ?? UNKNOWN);
    const places = signature.places.map(({ path }, index) => ({
      folder: folders[index] ?? UNKNOWN,
      path: path === undefined ? "" : (fields.text() ?? UNKNOWN),
    }));
    const argv = signature.argv === undefined ? undefined : fields.texts();
    const flags = record.readInt32LE(HEADER.first);
    this.interpreter.takeFileCall(process, { signature, places, target, flags, argv, opened: fields.walk(), errno });
  }

  #execute(leader: number, record: Buffer): void {
    const thread = this.#executing.get(leader) ?? leader;
    const begun = this.#begun.get(thread);
    this.#leave(thread);
    this.#executing.delete(leader);
    const { signature, process, folders, name } = begun?.signature.action === "execute" ? begun : raced();
    this.interpreter.processes.set(leader, process);
    this.hasSeenStep ||= process.isOurs;
    const [path = UNKNOWN, ...given] = fieldsOf(record).texts();
    // The kernel puts a script's interpreter before the arguments, and its path in place of the first.
    const script = record.readInt32LE(HEADER.first) ? given.indexOf(path.slice(0, MAX_ARGUMENT_BYTES + 1), 1) : -1;
    const argv = script < 0 ? given : [name ?? path, ...given.slice(script + 1)];
    // It spells a folder's descriptor as /dev/fd/N.
    const inFolder = signature.places[0]?.folder === undefined ? path : path.replace(/^\/dev\/fd\/\d+\/?/, "");
    const places = [{ folder: folders[0] ?? UNKNOWN, path: inFolder }];
    this.interpreter.takeFileCall(process, { signature, places, flags: 0, argv, errno: undefined });
  }
}

function readNetworkCall(record: Buffer): NetworkCall {
  const value = record.subarray(HEADER.bytes);
  const isOption = record.readUInt16LE(HEADER.call) === NETWORK_CALLS.getsockopt;
  const host = isOption ? undefined : hostIn(value);
  return {
    socket: record.readUInt32LE(HEADER.first),
    addresses: host === undefined ? [] : [{ host, port: value.readUInt16BE(2) }],
    errno: errnoOfResult(record.readInt32LE(HEADER.result)),
    learntOfRefusal: isOption && value.readInt32LE() === constants.errno.ECONNREFUSED,
  };
}

function hostIn(address: Buffer): string | undefined {
  const family = address.readUInt16LE();
  if (family === FAMILY.ipv4) return address.subarray(4, 8).join(".");
  if (family !== FAMILY.ipv6) return undefined;
  const groups = address.toString("hex", 8).replace(/.{4}(?!$)/g, "$&:");
  return new SocketAddress({ address: groups, family: "ipv6" }).address;
}
