import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

/** Text that starts with `#!` is made executable, and null removes the path. */
export type RepoFiles = Record<string, string | Buffer | { symlink: string } | null>;

export interface TestRepo extends AsyncDisposable {
  readonly root: string;
  /** Returns trimmed stdout, and throws if git fails. */
  git(...args: string[]): string;
  write(files: RepoFiles): void;
  /** Commits these and every other change, and returns the commit's id. */
  commit(files: RepoFiles, message?: string): string;
}

/** None of the machine's git settings. */
export const TEST_GIT_ENV = {
  PATH: process.env.PATH,
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_AUTHOR_NAME: "Test",
  GIT_AUTHOR_EMAIL: "test@example.com",
  GIT_COMMITTER_NAME: "Test",
  GIT_COMMITTER_EMAIL: "test@example.com",
};

export const gitIn = (folder: string, args: string[], input?: string | Buffer): string =>
  execFileSync("git", args, {
    cwd: folder,
    env: TEST_GIT_ENV,
    input,
    encoding: "utf8",
    stdio: "pipe",
    maxBuffer: 1 << 28,
  }).trim();

export function makeTempFolder(): { path: string } & AsyncDisposable {
  const path = realpathSync(mkdtempSync(join(tmpdir(), "mayfly-test-")));
  return { path, [Symbol.asyncDispose]: async () => rmSync(path, { recursive: true, force: true }) };
}

/** A temporary repository on `main`, with one commit for each map of files. Use it with `await using`. */
export function makeRepo(...commits: RepoFiles[]): TestRepo {
  const folder = makeTempFolder();
  const root = folder.path;
  const git = (...args: string[]) => gitIn(root, args);
  const write = (files: RepoFiles) => {
    for (const [name, content] of Object.entries(files)) {
      const path = join(root, name);
      rmSync(path, { recursive: true, force: true });
      if (content === null) continue;
      mkdirSync(dirname(path), { recursive: true });
      if (typeof content === "object" && "symlink" in content) symlinkSync(content.symlink, path);
      else writeFileSync(path, content);
      if (typeof content === "string" && content.startsWith("#!")) chmodSync(path, 0o755);
    }
  };
  const commit = (files: RepoFiles, message = "Change files") => {
    write(files);
    git("add", "--all", "--force");
    git("commit", "--quiet", "--allow-empty", "--message", message);
    return git("rev-parse", "HEAD");
  };
  git("init", "--quiet", "--initial-branch=main");
  for (const files of commits) commit(files);
  return { root, git, write, commit, [Symbol.asyncDispose]: folder[Symbol.asyncDispose] };
}
