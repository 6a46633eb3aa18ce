import type { StoredEvent } from "../../journal/stored-event.js";
import { formatMeaning, type Meaning } from "../../policy/meaning.js";
import { numberOf, textOf } from "./values.js";

const words = (...parts: unknown[]) => parts.map(textOf).filter(Boolean).join(" ");

export function placeOf({ host, port }: StoredEvent): string {
  const name = textOf(host);
  return `${name.includes(":") ? `[${name}]` : name}:${numberOf(port)}`;
}

export function urlOf(event: StoredEvent): string {
  return `${event.port === 443 ? textOf(event.host) : placeOf(event)}${textOf(event.urlPath)}`;
}

export function meaningOf({ meaning }: StoredEvent): Meaning | undefined {
  if (typeof meaning !== "object" || meaning === null) return undefined;
  const part = (key: keyof Meaning) => textOf((meaning as Meaning)[key]) || undefined;
  const [protocol = "", action = ""] = [part("protocol"), part("action")];
  return { protocol, action, resource: part("resource"), scope: part("scope"), name: part("name") };
}

/** Such as `get pods web-1 in shop on k8s.example.com`. Empty for a request with no protocol of its own. */
export function actionOf(event: StoredEvent): string {
  const meaning = meaningOf(event);
  return meaning ? `${formatMeaning(meaning)} on ${textOf(event.host)}` : "";
}

/** What was attempted, in a few words. */
export function attemptOf(event: StoredEvent): string {
  switch (event.type) {
    case "net.http":
      return actionOf(event) || words(event.method, urlOf(event));
    case "net.connect":
    case "net.open":
      return words("connect to", placeOf(event), event.database);
    case "db.statement":
      return words("SQL on", placeOf(event));
    case "file.read":
    case "file.write":
    case "file.delete":
      return words(event.type.slice("file.".length), event.path);
    case "file.rename":
      return words("rename", event.path, "to", event.to);
    case "process.exec":
      return words("run", event.path);
    case "repo.pushed":
      return words("push to", event.ref);
    case "repo.refused":
      return words("commit", event.path);
    default:
      return words(event.type, event.name, event.host, event.path);
  }
}
