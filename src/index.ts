// The library, as docs/library.md describes it. Only the declarations of these files, and of shapes.ts, are shipped.
export * from "./library/grants.js";
export * from "./library/loops.js";
export type * from "./library/options.js";
export * from "./library/results.js";
export * from "./library/runs.js";
export * from "./library/tasks.js";
