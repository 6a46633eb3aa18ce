// The lists of which a report shows only the start.
import { formatBytes } from "../../base/units.js";
import type { Digest } from "../audit/digest.js";
import { FILE_AREAS } from "../audit/files.js";
import { wasReached } from "../audit/hosts.js";
import type { Listed } from "../audit/tally.js";
import { grouped, repositoryPath } from "../audit/values.js";
import { trafficOf } from "../audit/wording.js";
import { type Content, code, html, remark } from "./html.js";
import { MAX_TABLE_ROWS } from "./limits.js";

export interface ListRow {
  readonly subject: string;
  readonly detail: string;
  readonly figure: string;
}

const rowsOf = <Row>({ rows, cutEvents }: Listed<Row>, describe: (row: Row) => ListRow) => ({
  rows: rows.map(describe),
  cutEvents,
});
const joined = (lists: readonly Listed<ListRow>[]): Listed<ListRow> => ({
  rows: lists.flatMap(({ rows }) => rows),
  cutEvents: lists.reduce((sum, { cutEvents }) => sum + cutEvents, 0),
});

export const WHOLE_LISTS = {
  denials: {
    flags: "--denied",
    read: ({ denials }: Digest) =>
      rowsOf(denials, ({ attempt, hasOtherPaths, reason, suggestion, count, phase }) => ({
        subject: attempt,
        detail: `${hasOtherPaths ? "And other paths: " : ""}${reason}${suggestion ? `. To allow it, ${suggestion}` : ""}`,
        figure: `${grouped(count)}× · ${phase}`,
      })),
  },
  hosts: {
    flags: "--type net",
    read: ({ hosts, lookedUpOnly }: Digest) =>
      joined([
        rowsOf(hosts, (row) => ({
          subject: row.host,
          detail: [trafficOf(row), row.denied > 0 && `${grouped(row.denied)} denied`].filter(Boolean).join(", "),
          figure: wasReached(row) ? `↑ ${formatBytes(row.bytesUp)} ↓ ${formatBytes(row.bytesDown)}` : "",
        })),
        rowsOf(lookedUpOnly, (subject) => ({ subject, detail: "only looked up", figure: "" })),
      ]),
  },
  programs: {
    flags: "--type process",
    read: ({ programs }: Digest) =>
      rowsOf(programs, ({ path, commandLines, count }) => ({
        subject: path,
        detail: commandLines.join(" · "),
        figure: `${grouped(count)}×`,
      })),
  },
  files: {
    flags: "--type file",
    read: ({ files }: Digest) =>
      joined(
        FILE_AREAS.flatMap((area) =>
          (["written", "read"] as const).map((use) =>
            rowsOf(files[area][use], ({ path, programs, isGone }) => ({
              subject: repositoryPath(path) ?? path,
              detail: "",
              figure: `${use === "written" && isGone ? "removed" : use} by ${programs.join(", ")}`,
            })),
          ),
        ),
      ),
  },
};
export type ListName = keyof typeof WHOLE_LISTS;

export const commandFor = (id: string, name: ListName): string => `mayfly audit ${id} ${WHOLE_LISTS[name].flags}`;

/** Where the rest of a list is, if it may be too long for its card. A server has a page for each, under `listsUrl`. */
export function wayToTheRest(digest: Digest, name: ListName, listsUrl: string | undefined): Content {
  const { rows, cutEvents } = WHOLE_LISTS[name].read(digest);
  if (rows.length <= MAX_TABLE_ROWS && cutEvents === 0) return undefined;
  if (listsUrl === undefined) return remark(html`${code(commandFor(digest.id, name))} lists them all.`);
  return remark(html`<a href="${listsUrl}/${name}">See all ${grouped(rows.length)}${cutEvents > 0 && "+"}</a>`);
}
