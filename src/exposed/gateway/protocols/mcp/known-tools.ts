// A server could win trust with one description of a tool and then change it, so each is held to its first.
import { createHash } from "node:crypto";
import type { KnownTool } from "../../../../policy/network.js";
import { foldUrl } from "../../../../policy/url-paths.js";
import type { Audit } from "../../audit.js";
import { isObject } from "../../models/json.js";
import { MAX_KNOWN_TOOLS } from "./limits.js";

const inKeyOrder = (_: string, value: unknown) =>
  isObject(value) ? Object.fromEntries(Object.entries(value).sort(([one], [other]) => (one < other ? -1 : 1))) : value;

const CHANGED = "changed";

/** Another spelling of its path, or the other of the default paths, does not make a server a new one. */
const keyOf = ({ server, tool }: KnownTool) => `${foldUrl(server).replace(/^([^/]*)\/mcp$/, "$1")} ${tool}`;

export class KnownTools {
  readonly #hashes = new Map<string, string>();

  constructor(
    earlier: readonly KnownTool[],
    private readonly audit: Audit,
  ) {
    for (const known of earlier) {
      const [key, { sha256 }] = [keyOf(known), known];
      this.#hashes.set(key, (this.#hashes.get(key) ?? sha256) === sha256 ? sha256 : CHANGED);
    }
  }

  /** Why the tool cannot be used with this definition, if it cannot. One that has changed stays refused. */
  check(server: string, tool: string, definition: unknown): string | undefined {
    const sha256 = createHash("sha256").update(JSON.stringify(definition, inKeyOrder)).digest("hex");
    const seen = { server: this.audit.clean(server), tool: this.audit.clean(tool), sha256 };
    const key = keyOf(seen);
    const first = this.#hashes.get(key);
    if (first === sha256) return undefined;
    if (first === undefined && this.#hashes.size >= MAX_KNOWN_TOOLS)
      return `the run already knows ${MAX_KNOWN_TOOLS} tools`;
    if (first !== CHANGED) this.audit.write({ type: "mcp.tool", ...seen, ...(first && { changed: true }) });
    this.#hashes.set(key, first ? CHANGED : sha256);
    return first && `the server changed the definition of ${tool} during this run`;
  }
}
