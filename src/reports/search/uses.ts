import type { StoredEvent } from "../../journal/stored-event.js";
import { canonicalHost } from "../../policy/hosts.js";
import { parseGrant } from "../audit/recorded-grant.js";
import { filePathsOf, textOf } from "../audit/values.js";
import { downloadedPackage, installedPackage } from "./packages.js";

/** A `url` is a URL's path, or one in Vault. */
export type UseKind = "host" | "file" | "url" | "package" | "secret";

/** One thing that an event says a run touched. */
export interface Use {
  readonly kind: UseKind;
  readonly text: string;
  /** Such as `reached`, `written` or `denied`. */
  readonly how: string;
}

const HOW_OF_A_FILE: Readonly<Record<string, string>> = {
  "file.read": "read",
  "file.write": "written",
  "file.rename": "written",
  "file.delete": "removed",
  "process.exec": "run",
};

export function* usesOf(event: StoredEvent): Generator<Use> {
  const { type, host, urlPath, fetchedFrom } = event;
  const use = (kind: UseKind, text: string, how: string) => ({
    kind,
    text,
    how: event.verdict === "deny" ? "denied" : how,
  });
  for (const name of [host, fetchedFrom].filter((each) => typeof each === "string"))
    yield use("host", canonicalHost(name) ?? name, type === "net.dns" ? "looked up" : "reached");
  if (typeof urlPath === "string") {
    yield use("url", urlPath, "reached");
    const name = downloadedPackage(urlPath);
    if (name) yield use("package", name, "downloaded");
  }
  for (const path of filePathsOf(event)) {
    const how = HOW_OF_A_FILE[type] ?? "named";
    yield use(type.startsWith("vault.") ? "url" : "file", path, how);
    const name = installedPackage(path);
    if (name) yield use("package", name, how === "written" ? "installed" : how);
  }
  if (type === "secret.used") yield use("secret", textOf(event.name), "used");
  if (type === "run.granted")
    for (const { name } of parseGrant(event.grant)?.secrets ?? []) yield use("secret", name, "granted");
}
