import { existsSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { stringify } from "yaml";
import * as z from "zod";

const manifestSchema = z.object({ scripts: z.record(z.string(), z.string()).default({}) });
const GATE_SCRIPTS = ["lint", "typecheck", "build", "test"];
/** A draft that is run as it stands must fail, never pass. */
const unfinished = (key: string) => `echo "Set ${key} in mayfly.yaml" >&2; exit 1`;

function npmScripts(folder: string): string[] | undefined {
  try {
    const manifest: unknown = JSON.parse(new TextDecoder().decode(readFileSync(join(folder, "package.json"))));
    return Object.keys(manifestSchema.parse(manifest).scripts);
  } catch {
    return undefined;
  }
}

export interface Draft {
  readonly text: string;
  /** The keys that the user must still fill in. */
  readonly unfinished: readonly string[];
}

/** A first task for the repository at `root`, from the files found there. */
export function draftTask(root: string, given: { agent?: string | undefined; prompt?: string | undefined }): Draft {
  const scripts = npmScripts(root);
  const gate = GATE_SCRIPTS.filter((name) => scripts?.includes(name)).map((name) =>
    name === "test" ? "npm test" : `npm run ${name}`,
  );
  const install = existsSync(join(root, "package-lock.json")) ? "npm ci" : "npm install --no-package-lock";
  const name =
    basename(root)
      .replace(/[^\w-]+/g, "-")
      .replace(/^[-_]+/, "")
      .slice(0, 64) || "task";
  const scalar = (text: string) =>
    stringify(text, {
      blockQuote: false,
      lineWidth: 0,
      doubleQuotedAsJSON: true,
      ...(text.includes("\n") && { defaultStringType: "QUOTE_DOUBLE" }),
    }).trim();

  const lines = [
    "version: 1",
    `name: ${scalar(name)}`,
    "agent:",
    "  # Any shell command. It runs in /workspace, and finds the prompt in the file $MAYFLY_PROMPT_FILE.",
    `  run: ${scalar(given.agent ?? unfinished("agent.run"))}`,
    `  prompt: ${scalar(given.prompt ?? "Make the tests pass.")}`,
    ...(scripts ? ["setup:", `  - ${install}`] : []),
    "# Runs in a second fresh sandbox. A branch is made only if every command exits 0.",
    "gate:",
    ...(gate.length > 0 ? gate : [unfinished("gate")]).map((command) => `  - ${scalar(command)}`),
    "network:",
    ...(scripts ? ["  setup:", "    - preset: npm"] : []),
    "  # The hosts that the agent may reach, such as api.example.com.",
    "  allow: []",
    "# Hides the usual credential files and keeps the change small. `mayfly check` shows what it adds.",
    "policy: strict",
  ];
  const missing = [given.agent === undefined && "agent.run", gate.length === 0 && "gate"];
  return { text: `${lines.join("\n")}\n`, unfinished: missing.filter((key) => key !== false) };
}
