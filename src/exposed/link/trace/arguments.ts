import { MAX_ARGUMENT_BYTES, MAX_ARGUMENTS, MAX_ARGUMENTS_BYTES } from "../../../sandbox/observer/calls.js";
import { toText } from "./bytes.js";
import type { FileCall } from "./observed.js";

const CUT = "…";
const REDACTED = "[redacted]";

const SECRET_NAME = String.raw`(?:token|secret|passw(?:or)?d|pass(?:phrase)?(?![a-z])|pwd|key(?![a-z])|credential|auth(?!or(?!iz))|cookie|session|signature)[\w-]{0,40}`;
/** Options whose value is a log-in or a header. */
const LOGIN_OPTION = "(?:-u|-U|--user|--proxy-user)";
const HEADER_OPTION = "(?:-H|--header|--proxy-header)";
const WORD = String.raw`(?:"[^"]*"?|'[^']*'?|[^\s"']+)`;

const pattern = (source: string, flags = "gi") => new RegExp(source, flags);

/** What follows the first group is replaced. An argument may be a whole shell command, so these match anywhere. */
const WITHIN_ARGUMENT = [
  // A URL's user info, also when it was cut before its `@`; then its query and fragment.
  pattern(String.raw`(://)(?:[^\s/]+(?=@)|[^\s/@]+(?=${CUT}$))`),
  pattern(String.raw`((?:://|\w\.[a-z]+(?::\d+)?/)[^\s?#"']*[?#])[^\s"']+`),
  pattern(String.raw`((?:^|\s)${HEADER_OPTION}[= ]*["']?[\w-]+: *)[^"'\n]+`, "g"),
  pattern(String.raw`((?:^|\s)${LOGIN_OPTION}[= ]*["']?[^\s:"']*:)[^\s"']+`, "g"),
  pattern(String.raw`(^[\w.-]*${SECRET_NAME}=)[^]+`),
  pattern(`(${SECRET_NAME}(?:=|["'] *[:=] *))${WORD}`),
  pattern(String.raw`(${SECRET_NAME}: +|(?:authorization|cookie):)[^"'\n]+`),
  pattern(String.raw`((?:^|\s)--?[\w-]*${SECRET_NAME} +|\bbearer +)(?!-)${WORD}`),
  pattern("(-----BEGIN [A-Z ]*PRIVATE KEY-----)[^]+"),
  // Shapes that issuers give their tokens.
  pattern(
    String.raw`\b(gh[pousr]_|github_pat_|glpat-|npm_(?=[A-Za-z0-9]{30})|sk-|xox[a-z]-|hvs\.|A[KS]IA|eyJ)[\w.-]{16,}`,
    "g",
  ),
];

/** An argument that matches the first makes the second apply to the next. */
const AFTER_ARGUMENT: readonly (readonly [RegExp, RegExp])[] = [
  [pattern(`^${HEADER_OPTION}$`, ""), /^([\w-]+: *).+/s],
  [pattern(`^${LOGIN_OPTION}$`, ""), /^([^:]*:).+/s],
  [
    pattern(String.raw`^--?[\w-]*${SECRET_NAME}$|[:_](?:auth|authToken|password|secret_access_key)$`, "i"),
    /^()[^-].*/s,
  ],
];

/** Programs whose `-p` is a password. */
const TAKES_PASSWORD = /(?:^|\/)(?:mysql\w*|mariadb|sshpass|mongosh|docker|podman)$/;

export function redactArguments(args: readonly string[]): string[] {
  const takesPassword = TAKES_PASSWORD.test(args[0] ?? "");
  return args.map((argument, index) => {
    const previous = args[index - 1] ?? "";
    if (takesPassword && previous === "-p") return REDACTED;
    if (takesPassword && /^-p./.test(argument)) return `-p${REDACTED}`;
    const after = AFTER_ARGUMENT.filter(([option]) => option.test(previous)).map(([, value]) => value);
    return [...after, ...WITHIN_ARGUMENT].reduce((text, secret) => text.replace(secret, `$1${REDACTED}`), argument);
  });
}

/** Whatever was cut is marked `…`. */
export function readArguments(argv: FileCall["argv"] = []): string[] {
  const args: string[] = [];
  let bytes = 0;
  for (const argument of argv) {
    const kept = argument?.slice(0, MAX_ARGUMENT_BYTES);
    bytes += (kept?.length ?? 0) + 1;
    if (kept === undefined || bytes > MAX_ARGUMENTS_BYTES || args.length === MAX_ARGUMENTS) {
      args.push(CUT);
      break;
    }
    args.push(toText(kept) + (kept === argument ? "" : CUT));
  }
  return redactArguments(args);
}
