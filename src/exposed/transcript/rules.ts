import type { OutputRule, Wording } from "../../spec/output-rules.js";
import { MAX_CLOSING_LENGTH, MAX_STEP_VALUE_LENGTH, MAX_STEPS_PER_LINE, MAX_WORDING_LENGTH } from "./limits.js";

/** What one line says. All of it is the sandbox's text. */
export interface Reading {
  readonly steps: readonly string[];
  readonly error?: string | undefined;
  readonly result?: string | undefined;
  readonly closing?: string | undefined;
  readonly fragment?: string | undefined;
}

function valueAt(root: unknown, path: string): unknown {
  let value = root;
  for (const key of path.split(".")) {
    if (typeof value !== "object" || value === null || !Object.hasOwn(value, key)) return undefined;
    value = Reflect.get(value, key);
  }
  return value;
}

const firstMatch = <Rule extends Wording>(rules: readonly Rule[], value: unknown) =>
  rules.find(({ when = {} }) => Object.entries(when).every(([path, wanted]) => valueAt(value, path) === wanted));

const shorten = (text: string, length: number) => (text.length > length ? `${text.slice(0, length)}…` : text);

function substitute(template: string, value: unknown, valueLength: number): string {
  return template.replace(/\{([\w.|-]+)\}/g, (_, paths: string) => {
    const found = paths
      .split("|")
      .map((path) => valueAt(value, path))
      .find((each) => typeof each !== "object" && each !== undefined && each !== "");
    return shorten(String(found ?? ""), valueLength);
  });
}

/** On one line. */
const fill = (template: string, value: unknown, valueLength: number) =>
  shorten(substitute(template, value, valueLength), MAX_WORDING_LENGTH)
    .replace(/\s+/g, " ")
    .trim();

export function readLine(rules: readonly OutputRule[], line: unknown): Reading {
  const rule = firstMatch(rules, line);
  if (rule === undefined) return { steps: [] };
  const list = rule.each === undefined ? [] : valueAt(line, rule.each);
  const items: unknown[] = Array.isArray(list) ? list.slice(0, MAX_STEPS_PER_LINE) : [];
  const steps = [
    fill(rule.step ?? "", line, MAX_STEP_VALUE_LENGTH),
    ...items.map((item) => fill(firstMatch(rule.items ?? [], item)?.step ?? "", item, MAX_STEP_VALUE_LENGTH)),
  ];
  return {
    steps: steps.filter((step) => step !== ""),
    error: rule.error && fill(rule.error, line, MAX_WORDING_LENGTH),
    result: rule.result && fill(rule.result, line, MAX_WORDING_LENGTH),
    closing: rule.closing && substitute(rule.closing, line, MAX_CLOSING_LENGTH).slice(0, MAX_CLOSING_LENGTH).trim(),
    fragment: rule.fragment && substitute(rule.fragment, line, MAX_CLOSING_LENGTH),
  };
}

export const stepOf = (message: string): string => fill("{message}", { message }, MAX_STEP_VALUE_LENGTH);
