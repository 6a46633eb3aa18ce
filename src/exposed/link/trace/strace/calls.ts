// Turns the text of one of strace's calls into what the interpreter takes.
import { FILE_CALLS, FLAGS, type Signature } from "../../../../sandbox/observer/calls.js";
import { type Bytes, detach } from "../bytes.js";
import type { Interpreter } from "../interpreter.js";
import { type FileCall, type NetworkCall, type Process, UNKNOWN } from "../observed.js";
import { RAN_FROM_THREAD } from "./processes.js";
import { pathOfDescriptor, type SystemCall, splitFields, stringIn } from "./syntax.js";

const SIGNATURES = new Map(FILE_CALLS.map((signature) => [signature.name, signature]));
const FLAG_VALUES = new Map(Object.entries(FLAGS));
const NETWORK_CALL = /^(?:connect|getsockopt|send)/;
/** The quotes would be escaped in a payload, so none can pass for an address. */
const ADDRESS =
  /sin6?_port=htons\((\d+)\), (?:sin_addr=inet_addr\(|sin6_flowinfo=htonl\(\d+\), inet_pton\(AF_INET6, )"([\da-f.:]+)"/g;

export function readCall(interpreter: Interpreter, process: Process, call: SystemCall): void {
  const signature = SIGNATURES.get(call.name);
  if (signature) {
    if (interpreter.caresAbout(call.errno)) interpreter.takeFileCall(process, parseFileCall(signature, process, call));
  } else if (NETWORK_CALL.test(call.name)) interpreter.takeNetworkCall(process, readNetworkCall(call));
  // A leak checker calls ptrace from a child that it has asked not to be traced.
  else if (call.name === "ptrace" || (call.name === "clone" && call.text.includes("CLONE_UNTRACED"))) {
    interpreter.takeFailedDebugger(process);
  }
}

function parseFileCall(signature: Signature, process: Process, { text, result, errno }: SystemCall): FileCall {
  const fields = splitFields(text);
  const textAt = (position: number) =>
    stringIn(fields[position]) ?? (/^ ?NULL$/.test(fields[position] ?? "") ? "" : UNKNOWN);
  const { target, flags, argv } = signature;
  return {
    signature,
    places: signature.places.map(({ folder, path }) => ({
      folder: folder === undefined ? process.folder.path : readFolder(process, fields[folder]),
      path: path === undefined ? "" : textAt(path),
    })),
    target: target === undefined ? undefined : textAt(target),
    flags: flags === undefined ? 0 : readFlags(fields[flags]),
    argv: argv === undefined ? undefined : readList(fields.slice(argv)),
    opened: pathOfDescriptor(result),
    errno,
    isUnconfirmed: errno === undefined && result.startsWith("?"),
    firstCallUnseen: result === RAN_FROM_THREAD,
  };
}

function readFolder({ folder }: Process, field = ""): Bytes {
  const path = pathOfDescriptor(field);
  if (!field.trimStart().startsWith("AT_FDCWD")) return path ?? UNKNOWN;
  // The kernel's word corrects ours.
  if (path !== undefined && path !== folder.path) folder.path = detach(path);
  return folder.path;
}

const readFlags = (field = "") => field.split(/\W/).reduce((flags, name) => flags | (FLAG_VALUES.get(name) ?? 0), 0);

/** `fields` starts with those of an `argv`. */
function readList(fields: readonly string[]): (Bytes | undefined)[] {
  const list = [];
  for (const field of fields) {
    if (/^ ?(?:\[\]|NULL)$/.test(field)) break;
    const argument = stringIn(field);
    list.push(argument !== undefined && /"\.\.\.\]?$/.test(field) ? `${argument}.` : argument);
    if (argument === undefined || field.endsWith("]")) break;
  }
  return list;
}

const readNetworkCall = ({ name, text, errno }: SystemCall): NetworkCall => ({
  socket: Number(/^\d+<socket:\[(\d+)\]>/.exec(text)?.[1]),
  addresses: Array.from(name === "getsockopt" ? [] : text.matchAll(ADDRESS), ([, port, host = ""]) => ({
    host: detach(host),
    port: Number(port),
  })),
  errno,
  learntOfRefusal: name === "getsockopt" && text.includes("SO_ERROR, [ECONNREFUSED]"),
});
