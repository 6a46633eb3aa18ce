import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  FULL,
  MAYFLY,
  makeProject,
  type ProjectOptions,
  processesNaming,
  QUICK_PROVISIONERS,
  readEvents,
} from "../support/project.js";
import { findTool } from "../support/tools.js";

const TMUX = findTool("tmux");
const PATIENCE = { timeout: FULL ? 200_000 : 40_000, interval: 100 };
const MODES = "#{alternate_on} #{cursor_flag} #{mouse_any_flag} #{keypad_cursor_flag} #{wrap_flag}";
const UPSET = String.raw`printf '\e[?1049h\e[?25l\e[?1000h\e[?1h\e[?7l'`;

/** `mayfly shell` in a tmux of its own, between two looks at the terminal's settings. */
async function openShell(options: ProjectOptions = {}) {
  const project = makeProject(options);
  const { folder } = project;
  const tmux = (...words: string[]) =>
    execFileSync(TMUX!, ["-S", join(folder, "tmux"), "-f", "/dev/null", ...words], {
      env: { ...project.env, SHELL: "/bin/sh" },
      cwd: project.repo.root,
      encoding: "utf8",
    }).trim();
  const mayfly = `sh -c 'echo $$ >${folder}/pid; exec "${process.execPath}" "${MAYFLY}" shell'`;
  const script = `stty -g >${folder}/before; ${mayfly}; code=$?; stty -g >${folder}/after; echo "ended with $code"; sleep 600`;
  tmux("new-session", "-d", "-x", "120", "-y", "40", script, ";", "set", "-s", "set-clipboard", "on");
  const screen = (...flags: string[]) => tmux("capture-pane", "-p", "-J", "-S", "-", ...flags);
  const sees = (text: string | RegExp) => expect.poll(() => screen(), PATIENCE).toMatch(text);
  const read = (name: string) => readFileSync(join(folder, name), "utf8");
  const type = (line: string) => tmux("send-keys", "-l", line, ";", "send-keys", "Enter");
  const modes = () => tmux("display", "-p", MODES);
  return {
    project,
    tmux,
    screen,
    sees,
    type,
    pid: () => Number(read("pid")),
    prompted: () => sees(/bash.*\$|agent@mayfly/),
    async upset() {
      type(UPSET);
      await expect.poll(modes, PATIENCE).toBe("1 0 1 1 0");
    },
    async endsRestored(code: number) {
      await sees(/ended with \d+/);
      expect(screen()).toContain(`ended with ${code}`);
      expect(read("after")).toBe(read("before"));
      expect(modes()).toBe("0 1 0 0 1");
    },
    async [Symbol.asyncDispose]() {
      tmux("kill-server");
      await expect.poll(() => processesNaming(project.home, ["environ"]), PATIENCE).toEqual([]);
      await project[Symbol.asyncDispose]();
    },
  };
}

describe.skipIf(!TMUX)("mayfly shell, in tmux", { timeout: 400_000 }, () => {
  test.for(QUICK_PROVISIONERS)("is a real terminal under the task's policy and audit, on %s", async (provisioner) => {
    await using shell = await openShell({
      provisioner,
      task: {
        setup: "echo by-setup >~/made",
        setupCache: false,
        services: { db: { run: "echo served >/tmp/db; sleep 600", ready: "test -s /tmp/db" } },
        secrets: ["API_KEY"],
        files: { hide: [".env"] },
      },
      files: { ".env": "hidden\n" },
      config: { secrets: { API_KEY: { from: { env: "REAL_KEY" }, hosts: ["api.example.com"] } } },
      env: { REAL_KEY: "real-value-0123456789" },
    });
    const { project, tmux, type, sees, screen } = shell;
    await shell.prompted();
    type("echo $(id -un; tty; stty size; cat ~/made /tmp/db src/a.txt) key=$API_KEY; cat .env");
    await sees(/agent \/dev\/pts\/\d+ 40 120 by-setup served old key=\S+\ncat: .env: No such file/);
    expect(screen()).not.toContain("real-value");

    type(`sh -c 'trap "stty size; exit" WINCH; echo waiting-$?; while :; do sleep 0.1; done'`);
    await sees("waiting-0");
    tmux("resize-window", "-x", "100", "-y", "30");
    await sees(/waiting-0\n30 100\n.*\$/);
    type("sh -c 'echo sleeping-$?; exec sleep 600'");
    await sees("sleeping-0");
    tmux("send-keys", "C-c");
    await sees(/sleeping-0\n\^C\n.*\$/);
    type("echo interrupted-$?");
    await sees("interrupted-130");

    const title = tmux("display", "-p", "#{pane_title}");
    type(
      String.raw`printf '\e]52;c;aGk=\a\e]2;taken\a\e[6n\e[c\e[31m%s\e[m\n' red; read -rt 1 -n 1 x; echo "typed back: [$x]" $?`,
    );
    await sees("typed back: [] 142");
    expect(screen("-e")).toContain("\x1b[31mred");
    expect([tmux("list-buffers"), tmux("display", "-p", "#{pane_title}")]).toEqual(["", title]);

    type("echo by-hand >src/a.txt; sleep 600 &");
    await shell.upset();
    type("exit 7");
    await shell.endsRestored(7);
    const id = /not published; `mayfly diff (\w+)`/.exec(screen())![1]!;
    expect((await project.mayfly("diff", id)).stdout).toContain("+by-hand");
    expect((await project.mayfly("logs", id)).stdout).toContain("interrupted-130");
    expect((await project.mayfly("verify", id)).exitCode).toBe(0);
    expect(readEvents(join(project.home, "execs", id))).toContainEqual(
      expect.objectContaining({ type: "file.read", path: "/workspace/.env", verdict: "deny" }),
    );
    expect(project.branches()).toEqual(["main"]);
  });

  test("restores the terminal on SIGTERM", async () => {
    await using shell = await openShell();
    await shell.prompted();
    await shell.upset();
    process.kill(shell.pid(), "SIGTERM");
    await shell.endsRestored(130);
    expect(shell.screen()).toContain("gone with the sandbox");
  });

  test("restores the terminal when the sandbox is lost", async () => {
    await using shell = await openShell();
    await shell.prompted();
    const id = /mayfly run (\w+)/.exec(shell.screen())![1]!;
    const init = processesNaming(id).find((pid) => readFileSync(`/proc/${pid}/comm`, "utf8") === "init\n");
    await shell.upset();
    process.kill(Number(init!), "SIGKILL");
    await shell.endsRestored(70);
    expect(shell.screen()).toContain("The sandbox was lost");
  });

  test.runIf(FULL)("restores the terminal when time runs out", async () => {
    await using shell = await openShell({ task: { budget: { time: "12s" } } });
    await shell.prompted();
    await shell.upset();
    await shell.endsRestored(4);
  });

  test("is stopped by a freeze", async () => {
    await using shell = await openShell();
    await shell.prompted();
    await shell.project.mayfly("freeze");
    await shell.endsRestored(130);
  });

  test("does not start above the ceiling", async () => {
    const config = { ceiling: { network: { allow: [] } } };
    await using shell = await openShell({ task: { network: { allow: ["example.com"] } }, config });
    await shell.endsRestored(2);
    expect(shell.screen()).toMatch(/network\.allow[\s\S]*config\.yaml/);
  });
});

test("without a terminal it points at exec", async () => {
  await using project = makeProject();
  expect(await project.mayfly("shell")).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("mayfly exec") });
});
