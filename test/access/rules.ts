import { networkEntry } from "../../src/spec/network-entry.js";

/** Rules as a task would write them. */
export const rulesOf = (...entries: object[]): any[] =>
  entries.map((entry, index) => ({ ...networkEntry.parse(entry), origin: `mayfly.yaml:${index + 1}` }));
