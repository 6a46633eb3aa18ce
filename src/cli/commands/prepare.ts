import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { MayflyError } from "../../core/errors.js";
import { findRepository } from "../../repo/location.js";
import { checkTask } from "../../run/check.js";
import { examineMachine } from "../../run/doctor.js";
import { draftTask } from "../../task/draft.js";
import { escapeLine } from "../escape.js";
import type { CommonFlags, SandboxFlags } from "../flags.js";
import { indented, note, painterFor, printJson, printLines } from "../output.js";
import { describeCheck } from "../views/grant.js";

export async function init(
  flags: CommonFlags & { agent?: string; preset?: string; prompt?: string; force?: boolean },
): Promise<void> {
  const root = await findRepository(process.cwd());
  if (root === undefined) {
    throw new MayflyError("bad_repository", "This folder is not in a git repository.", "Go to one, or run `git init`.");
  }
  const path = join(root, "mayfly.yaml");
  if (existsSync(path) && !flags.force) {
    throw new MayflyError("bad_arguments", `${path} already exists.`, "Edit it, or replace it with --force.");
  }
  const { text, unfinished } = draftTask(root, flags);
  // Never through a link, which the repository may have aimed at any of the user's files.
  rmSync(path, { force: true });
  writeFileSync(path, text, { flag: "wx" });
  if (flags.json) return printJson({ task: path, unfinished });
  const fillIn = unfinished.length > 0 ? `Fill in ${unfinished.join(" and ")}. Then see` : "See";
  await printLines([
    `Wrote ${escapeLine(relative(process.cwd(), path))}.`,
    `${fillIn} what it is granted with \`mayfly check\`, and start it with \`mayfly run\`.`,
  ]);
}

export async function check(task: string | undefined, flags: SandboxFlags & { repo?: string }): Promise<void> {
  const result = await checkTask({
    task,
    config: flags.config,
    provisioner: flags.provisioner,
    repo: flags.repo,
    onProgress: note,
  });
  await (flags.json ? printJson(result) : printLines(describeCheck(result, painterFor(process.stdout))));
}

export async function doctor(flags: CommonFlags): Promise<number> {
  const findings = await examineMachine({ config: flags.config, onProgress: note }, new AbortController().signal);
  const ready = findings.every(({ status }) => status !== "fail");
  const paint = painterFor(process.stdout);
  const marks = { ok: paint("green", "ok  "), warn: paint("yellow", "warn"), fail: paint("red", "fail") };
  const lines = findings.flatMap(({ subject, status, message, remedy }) => [
    `${marks[status]}  ${subject.padEnd(7)} ${indented(message)}`,
    ...(remedy ? [`${"".padEnd(14)}${indented(remedy)}`] : []),
  ]);
  await (flags.json ? printJson({ ready, findings }) : printLines(lines));
  return ready ? 0 : 1;
}
