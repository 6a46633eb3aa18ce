export { type CommitCheck, checkCommits, type FileChange, type Violation } from "./check.js";
export { loadCredentialRules } from "./credential-rules.js";
export { streamDiff } from "./diff.js";
export { createQuarantine, type Quarantine, type QuarantineOptions } from "./quarantine-store.js";
export { leaveOut } from "./replay.js";
export { squashCommits } from "./rewrite.js";
export { createPathMask, isRealSecret, maskCredentials, type ScanOptions, scanText } from "./scan.js";
