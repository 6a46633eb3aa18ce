import type { ErrorReport } from "../../base/errors.js";
import { formatDuration } from "../../base/units.js";
import { grouped } from "../../reports/audit/values.js";
import { type Content, type Html, html, line } from "../../reports/report/html.js";
import { withCode } from "../../reports/report/verdict.js";
import type { Asker } from "../access/asker.js";

/** One browser's session. */
export interface Visit {
  /** Every link starts with it. */
  readonly base: string;
  readonly csrf: string;
  /** Known once a page's route has been reached. */
  readonly asker?: Asker;
}

export type Tone = "good" | "bad" | "warn" | "plain" | "info";

const TABS = { Now: "/", Runs: "/runs", Loops: "/loops", Deliveries: "/deliveries", Stats: "/stats" } as const;
const WINGS = "M12 21 9.5 9 12 3l2.5 6zM9 11 1 5c0 6 3 9 8.6 9zM15 11l8-6c0 6-3 9-8.6 9z";
const ICON = `data:image/svg+xml,${encodeURIComponent(
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><path fill="#5b7cf0" d="${WINGS}"/></svg>`,
)}`;

export const logo = html`<svg class="logo" viewBox="0 0 24 24" aria-hidden="true"><path d="${WINGS}"/></svg>`;

export const documentOf = (title: string, body: Html, head?: Content): string =>
  html`<!doctype html><html lang="en"><head><meta charset="utf-8">
    <meta name="viewport" content="width=device-width, initial-scale=1">${head}
    <title>${line(title)} · Mayfly</title><link rel="icon" href="${ICON}">
    <link rel="stylesheet" href="/assets/style.css"><script type="module" src="/assets/page.js"></script>
    </head>${body}</html>`.markup;

export interface Page {
  readonly title: string;
  readonly tab?: keyof typeof TABS;
  /** The script keeps it up to date. */
  readonly isLive?: boolean;
  /** Where it can be loaded again, if it answers a form. */
  readonly address?: string | undefined;
  readonly body: Content;
}

export const form = ({ base, csrf }: Visit, path: string, fields: Content, confirm?: string): Html =>
  html`<form method="post" action="${base}${path}" data-confirm="${confirm}"><input type="hidden" name="csrf"
    value="${csrf}">${fields}</form>`;

export function renderPage(visit: Visit, { title, tab, isLive, address, body }: Page): string {
  const { asker } = visit;
  const tabs = Object.entries(TABS)
    .filter(([name]) => name !== "Deliveries" || asker?.mayEverywhere("administer"))
    .map(
      ([name, path]) => html`<a href="${visit.base}${path}" ${name === tab && html`aria-current="page"`}>${name}</a>`,
    );
  return documentOf(
    title,
    html`<body data-base="${visit.base}" data-address="${address}"><a class="skip" href="#main">Skip to the content</a>
      <div class="top" role="banner"><b>${logo}mayfly</b><nav aria-label="Pages">${tabs}</nav>
        <div class="self">${asker?.mayAnywhere("run") && html`<a class="button" href="${visit.base}/start">New run</a>`}
          ${asker?.identity && html`<small title="${line(asker.identity.name)}">${line(asker.identity.name)}</small>`}
          ${form(visit, "/logout", html`<button class="quiet">Log out</button>`)}</div></div>
      <p class="notice warn offline" role="status" hidden>Not up to date: the server does not answer.</p>
      <main id="main" ${isLive && "data-live"}>${body}</main>
      <footer class="keys"><kbd>1</kbd>–<kbd>${tabs.length}</kbd> pages <kbd>j</kbd><kbd>k</kbd> rows <kbd>/</kbd> search</footer></body>`,
  );
}

export const heading = (title: string, beside?: Content, actions?: Content): Html =>
  html`<div class="title"><h1>${line(title)}</h1>${beside}<div class="actions">${actions}</div></div>`;

export const notice = (tone: Tone, text: string): Html => html`<p class="notice ${tone}">${withCode(text)}</p>`;

export const empty = (title: string, advice: string): Html =>
  html`<div class="empty"><b>${title}</b><p>${withCode(advice)}</p></div>`;

export const tile = (figure: string, label: string, href: string, tone?: Tone | false): Html =>
  html`<a href="${href}" class="${tone}"><b>${figure}</b><span>${label}</span></a>`;

export function facts(named: Readonly<Record<string, Content>>): Html {
  const known = Object.entries(named).filter(([, value]) => value);
  return html`<dl>${known.map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;
}

export const words = (name: string): string => name.replaceAll("_", " ");

/** Such as `5m ago` or `in 2h`. */
export function when(time: string): Html {
  const aheadMs = Date.parse(time) - Date.now();
  const [span] = /^\d+[dhm]/.exec(Math.abs(aheadMs) < 60e3 ? "" : formatDuration(Math.abs(aheadMs))) ?? [];
  const text = aheadMs > 0 ? `in ${span ?? "a moment"}` : span ? `${span} ago` : "just now";
  return html`<time datetime="${line(time)}" title="${line(time)}">${text}</time>`;
}

/** Only for an address that the forge's API gave, never a sandbox or a webhook. */
export const forgeLink = (url: string, text: string): Content =>
  /^https?:\/\//.test(url) ? html`<a href="${url}" rel="noreferrer">${line(text)}</a>` : line(text);

export function errorPage(visit: Visit | undefined, { message, remedy }: ErrorReport): string {
  const body = html`<section class="empty" role="alert"><b>${withCode(message)}</b><p>${withCode(remedy)}</p></section>`;
  return visit ? renderPage(visit, { title: "Refused", body }) : documentOf("Refused", html`<body>${body}</body>`);
}

export function pager(
  { offset, limit, shown, total }: Readonly<Record<"offset" | "limit" | "shown" | "total", number>>,
  [back, on]: readonly [string, string],
  linkAt: (offset: number) => string,
): Content {
  const before = offset > 0 && html`<a rel="prev" href="${linkAt(Math.max(0, offset - limit))}">← ${back}</a>`;
  const after = offset + limit < total && html`<a rel="next" href="${linkAt(offset + limit)}">${on} →</a>`;
  const place = `${grouped(offset + 1)}–${grouped(offset + shown)} of ${grouped(total)}`;
  return (
    shown > 0 &&
    html`<nav class="pager" aria-label="More"><span>${before}</span><span>${place}</span><span>${after}</span></nav>`
  );
}
