// The commands about who is logged in.
import type * as z from "zod";
import { formatUsd } from "../../base/units.js";
import * as replies from "../../server/api-replies.js";
import type { CommonFlags } from "../flags.js";
import { note, painterFor, printJson, printLines } from "../output.js";
import { block, table } from "../views/layout.js";
import { Client } from "./client.js";

const toMinute = (time: string) => `${time.slice(0, 16).replace("T", " ")} UTC`;

export function printSelf(server: string, self: z.output<typeof replies.self>, { json }: CommonFlags): Promise<void> {
  if (json) return printJson({ server, ...self });
  const paint = painterFor(process.stdout);
  const { identity, roles, session, today } = self;
  return printLines([
    ...block(paint, "you", [identity?.name ?? session?.service?.name ?? "the server's owner"]),
    ...block(paint, "server", [server]),
    ...Object.entries(roles).flatMap(([role, patterns]) => block(paint, role, patterns)),
    ...block(
      paint,
      "today",
      today.map(({ of, usedUsd, limitUsd }) => `${formatUsd(usedUsd)} of ${formatUsd(limitUsd)} for ${of}`),
    ),
    ...block(paint, "until", [session && toMinute(session.expiresAt)]),
  ]);
}

export async function whoami(flags: CommonFlags): Promise<void> {
  const client = await Client.open();
  await printSelf(client.url, await client.ask("/api/me", replies.self), flags);
}

function printSessions(sessions: z.output<typeof replies.sessions>, { json }: CommonFlags): Promise<void> {
  if (json) return printJson(sessions);
  const rows = sessions.map(({ id, kind, person, service, expiresAt }) => [
    ...[id, kind, person?.name ?? "", toMinute(expiresAt)],
    service ? `${service.name}: ${service.role} ${service.repos.join(", ")}` : "",
  ]);
  return printLines(table([["ID", "KIND", "PERSON", "EXPIRES", "SERVICE"], ...rows]));
}

export async function listSessions(flags: CommonFlags): Promise<void> {
  await printSessions(await (await Client.open()).ask("/api/sessions", replies.sessions), flags);
}

export async function endSessions(session: string, flags: CommonFlags): Promise<void> {
  const ended = await (await Client.open()).ask("/api/sessions/end", replies.sessions, { body: { session } });
  note("These have ended:");
  await printSessions(ended, flags);
}

type TokenFlags = CommonFlags & { role: string; repo: string[]; expires?: string };

export async function makeToken(name: string, { role, repo: repos, expires, json }: TokenFlags): Promise<void> {
  const body = { name, role, repos, expires };
  const made = await (await Client.open()).ask("/api/tokens", replies.serviceToken, { body });
  if (json) return printJson(made);
  const { id, expiresAt } = made.session;
  note(`It is shown only now, and works until ${toMinute(expiresAt)}, or \`mayfly sessions end ${id}\`.`);
  await printLines([made.token.replace(/[^\w-]/g, "")]);
}
