import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
// biome-ignore lint/style/noRestrictedImports: the server frames these events, and no sandbox
import { createParser } from "eventsource-parser";
import * as z from "zod";
import { toMayflyError } from "../../base/errors.js";
import { findPlaces } from "../../base/places.js";
import { LOG_NAMES, type LogName } from "../../journal/logs.js";
import { toEventFilter } from "../../library/internal/queries.js";
import { scanJournal } from "../../reports/audit/scan.js";
import { asksWhatWasTouched } from "../../reports/event-filter.js";
import { cacheEntryOf, makerOf } from "../../reports/search/derive.js";
import * as replies from "../../server/api-replies.js";
import { audit as auditHere } from "../commands/audit.js";
import { logs as logsHere, printLogs } from "../commands/logs.js";
import { printReport, refuseTwoOutputs } from "../commands/report.js";
import { verify as verifyHere } from "../commands/verify.js";
import { escapeForReview } from "../escape.js";
import type { CommonFlags } from "../flags.js";
import { print, printJson } from "../output.js";
import { reportProblems } from "../views/problems.js";
import { Client, runPath, ServerError, Unreachable } from "./client.js";
import { Copies, isJournal } from "./copies.js";

type LogFlags = Parameters<typeof logsHere>[1];

const outputSchema = z.object({ phase: z.enum(LOG_NAMES), text: z.string() });

async function* followLogs(client: Client, id: string, only: LogName | undefined): AsyncGenerator<[LogName, Buffer]> {
  const events: { event?: string | undefined; data: string }[] = [];
  const [parser, decoder] = [createParser({ onEvent: (event) => events.push(event) }), new TextDecoder()];
  for await (const bytes of client.stream(runPath(id, "/logs"))) {
    parser.feed(decoder.decode(bytes, { stream: true }));
    for (const { event, data } of events.splice(0)) {
      if (event === "end") return;
      if (event === "failure") throw new ServerError(replies.error.parse(JSON.parse(data)));
      const output = event === "output" ? outputSchema.parse(JSON.parse(data)) : undefined;
      if (output && (only ?? output.phase) === output.phase) yield [output.phase, Buffer.from(output.text)];
    }
  }
  throw new Unreachable(client.url, "the log broke off before the run had ended");
}

export async function logs(reference: string, flags: LogFlags): Promise<void> {
  const client = await Client.open();
  if (flags.follow) {
    const { id } = await client.readRun(reference);
    return printLogs(id, followLogs(client, id, flags.phase), flags);
  }
  using copies = new Copies(client);
  await logsHere(await copies.add(reference, (name) => isJournal(name) || name.startsWith("logs/")), flags);
}

/** What a cached set-up did is in the journal of the run that made it. */
async function addMakers(copies: Copies, runs: readonly string[]): Promise<void> {
  const makers = new Set<string>();
  for (const id of runs)
    await scanJournal(copies.folderOf(id), (event) => {
      if (event.type === "setup.restored") makers.add(makerOf(cacheEntryOf(event)));
    });
  for (const id of makers)
    if (!runs.includes(id))
      await copies.add(id, isJournal).catch((error: unknown) => {
        // The audit then says which run cannot be ruled out.
        if (toMayflyError(error).code !== "unknown_run") throw error;
      });
}

export async function audit(reference: string | undefined, flags: Parameters<typeof auditHere>[1]): Promise<number> {
  const client = await Client.open();
  using copies = new Copies(client);
  const { host, path, secret, repo: repository, by, since, until } = flags;
  const { sinceMs, untilMs } = toEventFilter({ since, until });
  const query = { host, path, package: flags.package, secret, repository, by, sinceMs, untilMs };
  const isSearch = reference === undefined && flags.all;
  const runs: string[] = [];
  for (const each of isSearch
    ? await client.ask("/api/journals", replies.journals, { query })
    : reference
      ? [reference]
      : [])
    runs.push(await copies.add(each, isJournal));
  if (asksWhatWasTouched(flags)) await addMakers(copies, runs);
  return await auditHere(isSearch ? undefined : runs[0], flags);
}

export async function report(reference: string, flags: CommonFlags & { output?: string }): Promise<number> {
  refuseTwoOutputs(flags);
  const { id, html, problems } = await (await Client.open()).ask(runPath(reference, "/page"), replies.reportPage);
  await printReport(id, resolve(flags.output ?? join(findPlaces().home, "reports", `${id}.html`)), html, flags);
  return reportProblems(id, problems);
}

/** With --key, a commit or a folder is checked without a word to the server. */
export async function verify(run: string | undefined, flags: Parameters<typeof verifyHere>[1]): Promise<number> {
  const isHere = run === undefined || existsSync(run);
  if (isHere && flags.key) return verifyHere(run, flags);
  const client = await Client.open();
  const key = flags.key ?? (await client.ask("/api/keys", replies.keys)).map(({ pem }) => pem);
  if (isHere) return verifyHere(run, { ...flags, key });
  using copies = new Copies(client);
  return await verifyHere(await copies.add(run, () => true), { ...flags, key });
}

export async function showKey({ all, json }: CommonFlags & { readonly all?: boolean }): Promise<void> {
  const keys = await (await Client.open()).ask("/api/keys", replies.keys);
  if (json) return printJson(all ? keys.map((key, index) => ({ ...key, current: index === 0 })) : keys[0]);
  await print(escapeForReview(all ? keys.map(({ id, pem }) => `# ${id}\n${pem}`).join("") : (keys[0]?.pem ?? "")));
}
