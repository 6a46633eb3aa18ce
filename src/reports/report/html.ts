import { clip, grouped } from "../audit/values.js";
import { MAX_MESSAGE_CHARACTERS, MAX_TABLE_ROWS, MAX_TEXT_CHARACTERS } from "./limits.js";

/** Markup that we wrote. Every plain string is text. */
export class Html {
  constructor(readonly markup: string) {}
}

export type Content = Html | string | number | false | null | undefined | readonly Content[];

const ENTITIES: Readonly<Record<string, string>> = {
  "&": "&amp;",
  "<": "&lt;",
  ">": "&gt;",
  '"': "&quot;",
  "'": "&#39;",
};
/** Markup, and what is invisible or reorders the text around it. */
const SPECIAL = /[&<>"']|(?![\n\t])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800]/gu;

function spell(character: string): string {
  const code = character.codePointAt(0) ?? 0;
  return code < 0x100 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u{${code.toString(16)}}`;
}

function render(content: Content): string {
  if (content instanceof Html) return content.markup;
  if (typeof content === "string") return content.replace(SPECIAL, (each) => ENTITIES[each] ?? spell(each));
  if (typeof content === "number") return String(content);
  return content ? content.map(render).join("") : "";
}

/** Escapes each value. Put one only between tags or inside a quoted attribute, and never a sandbox's in a link. */
export const html = (parts: TemplateStringsArray, ...values: Content[]): Html =>
  new Html(parts.map((part, index) => part.replace(/\n\s*/g, " ") + render(values[index])).join(""));

/** A name or a sentence: on one line, and of bounded length. */
export const line = (text: string): string =>
  clip(text, MAX_TEXT_CHARACTERS).replaceAll("\n", "\\n").replaceAll("\t", "\\t");

/** What a person may have written, such as a reason. Show it where line breaks are kept. */
export const prose = (text: string): string => clip(text.replaceAll("\r\n", "\n"), MAX_MESSAGE_CHARACTERS);

export const code = (text: string): Html => html`<code>${line(text)}</code>`;
export const tag = (tone: "good" | "bad" | "warn" | "plain" | "info", text: string): Html =>
  html`<span class="tag ${tone}">${line(text)}</span>`;
export const remark = (text: Content): Content => text && html`<p class="remark">${text}</p>`;

/** Goes under a list that shows only the first rows. */
export const notShown = ({ length }: readonly unknown[] = []): Content =>
  remark(length > MAX_TABLE_ROWS && `Not shown: ${grouped(length - MAX_TABLE_ROWS)} more.`);

export const card = (id: string, title: string, aside: Content, body: Content): Html =>
  html`<section id="${id}"><header><h2>${title}</h2><span>${aside}</span></header>${body}</section>`;

/** Drawn with attributes, as the page's policy forbids inline styles. Both numbers are fractions of the width. */
export function bar(tone: string, start: number, length: number): Html {
  const percent = (fraction: number) => `${(100 * (fraction || 0)).toFixed(2)}%`;
  const width = Math.min(1, Math.max(length || 0, 0.012));
  const x = Math.max(0, Math.min(start || 0, 1 - width));
  return html`<svg class="bar" aria-hidden="true"><rect class="track" width="100%" height="100%" rx="3"/><rect
    class="${tone}" x="${percent(x)}" width="${percent(width)}" height="100%" rx="3"/></svg>`;
}
