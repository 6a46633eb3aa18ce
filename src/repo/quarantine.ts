export { type CommitCheck, checkCommits, type FileChange, type Violation } from "./check.js";
export { loadCredentialRules } from "./credential-rules.js";
export { streamDiff } from "./diff.js";
export { createQuarantine, type Quarantine, type QuarantineOptions } from "./quarantine-store.js";
export { squashCommits } from "./rewrite.js";
export { createPathMask, type ScanOptions, scanText } from "./scan.js";
