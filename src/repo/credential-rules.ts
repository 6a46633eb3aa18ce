import { createHash } from "node:crypto";
import { posix } from "node:path";

const RULE_PREFIX = "@secretlint/secretlint-rule-";
/** 80 bits: nobody can make a second credential with a waived fingerprint. */
const FINGERPRINT_CHARS = 20;

export interface Match {
  /** Such as `github`. */
  readonly rule: string;
  readonly fingerprint: string;
  readonly index: number;
}

export type FindCredentials = (text: string, path: string) => Promise<Match[]>;

interface Report {
  readonly range: readonly [number, number];
  readonly message: Readonly<Record<string, unknown>>;
}

/**
 * Runs secretlint's recommended rules, but not the one that obeys `secretlint-disable` comments. Its engine is left
 * out too: that has a profiler which keeps every call for ever, and searches them at each new one.
 */
export async function loadCredentialRules(): Promise<FindCredentials> {
  const { rules } = await import("@secretlint/secretlint-rule-preset-recommend");
  const scanners = rules.filter(({ meta }) => meta.id !== `${RULE_PREFIX}filter-comments`);
  return async (content, path) => {
    const matches: Match[] = [];
    // For a .p12 the rule would open that path on this machine.
    const source = { content, filePath: path, ext: posix.extname(path) === ".json" ? ".json" : "" };
    for (const scanner of scanners) {
      const rule = scanner.meta.id.replace(RULE_PREFIX, "");
      const context = {
        createTranslator: () => (_id: string, values: object) => values ?? {},
        // Some ranges miss the credential, and some messages do, so both go into the fingerprint.
        report({ range, message: { FILE_NAME: _, ...values } }: Report) {
          const hash = createHash("sha256").update(JSON.stringify([rule, content.slice(...range), values]));
          matches.push({
            rule,
            index: range[0],
            fingerprint: `sha256:${hash.digest("hex").slice(0, FINGERPRINT_CHARS)}`,
          });
        },
      };
      // The rules use no more of a context or a source than these have, as the test of each rule shows.
      await scanner.create(context as never, {} as never).file?.(source as never);
    }
    return matches;
  };
}
