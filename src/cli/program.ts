import { Command, Option } from "commander";
import { mayflyVersion } from "../core/version.js";

const RUN_ID = "a run's id, a unique start of one, or `last`";
const PHASES = ["setup", "agent", "gate-setup", "gate"];
const repeatable = (value: string, earlier: string[] = []) => [...earlier, value];
const provisioner = () =>
  new Option("--provisioner <name>", "what makes the sandbox; default: the task's, or auto").choices([
    "auto",
    "runc",
    "qemu",
  ]);

function command(parent: Command, name: string, description: string, example: string): Command {
  return parent
    .command(name)
    .description(description)
    .option("--json", "print JSON alone on stdout")
    .option("--config <file>", "the operator's config")
    .addHelpText("after", `\nExample:\n  $ mayfly ${example}`);
}

/** Each command's code is loaded only when it is the one chosen. Its exit code goes to `onExit`. */
export function buildProgram(onExit: (code: number) => void): Command {
  const program = new Command("mayfly")
    .description("Run an untrusted coding agent in a throwaway sandbox. Only a gated branch and the evidence come out.")
    .version(mayflyVersion())
    .addOption(new Option("--json").hideHelp())
    .addOption(new Option("--config <file>").hideHelp())
    .addHelpText("after", "\nExample:\n  $ mayfly init && mayfly check && mayfly run")
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({ outputError: () => {} });
  // Both flags are also taken before the command's name.
  program.hook("preAction", (_, chosen) => {
    for (const [flag, value] of Object.entries(program.opts())) {
      if (chosen.getOptionValue(flag) === undefined) chosen.setOptionValue(flag, value);
    }
  });

  command(program, "run", "run a task: the agent, then the gate, then a branch", 'run --prompt "Fix the date parser"')
    .argument("[task]", "the task file; default: mayfly.yaml")
    .addOption(provisioner())
    .option("--repo <url>", "work on this repository, and push the branch to it")
    .option("--prompt <text>", "use this instead of the task's prompt")
    .option("-v, --verbose", "stream the sandboxes' output, also without a terminal")
    .option("-q, --quiet", "show no progress")
    .action(async (task, flags) => onExit(await (await import("./commands/run.js")).run(task, flags)));

  command(
    program,
    "exec",
    "run one command in a sandbox, with no repository",
    "exec --allow example.com -- curl https://example.com",
  )
    .argument("<command...>", "the program and its arguments")
    .option("--allow <host>", "a host, http://HOST:PORT or preset:NAME; may be repeated", repeatable)
    .addOption(provisioner())
    .passThroughOptions()
    .action(async (words, flags) => onExit(await (await import("./commands/exec.js")).exec(words, flags)));

  command(program, "init", "draft a task for this repository", "init --agent ./fix.sh")
    .option("--agent <command>", "the agent's shell command")
    .option("--prompt <text>", "what the agent is asked to do")
    .option("--force", "replace an existing mayfly.yaml")
    .action(async (flags) => (await import("./commands/prepare.js")).init(flags));

  command(program, "check", "print what a task would be granted", "check mayfly.yaml")
    .argument("[task]", "the task file; default: mayfly.yaml")
    .addOption(provisioner())
    .option("--repo <url>", "check it for this repository")
    .action(async (task, flags) => (await import("./commands/prepare.js")).check(task, flags));

  command(program, "doctor", "say what this machine can run, and how to mend it", "doctor").action(async (flags) =>
    onExit(await (await import("./commands/prepare.js")).doctor(flags)),
  );

  command(program, "ls", "list the runs, newest first", "ls --json").action(async (flags) =>
    (await import("./commands/inspect.js")).ls(flags),
  );

  command(program, "show", "show a run's result", "show last")
    .argument("<id>", RUN_ID)
    .action(async (id, flags) => (await import("./commands/inspect.js")).show(id, flags));

  command(program, "logs", "print what a run's commands printed", "logs last -f")
    .argument("<id>", RUN_ID)
    .option("-f, --follow", "go on until the run ends")
    .addOption(new Option("--phase <name>", "only this phase").choices(PHASES))
    .action(async (id, flags) => (await import("./commands/logs.js")).logs(id, flags));

  command(program, "diff", "print a run's change, published or not", "diff last --raw | git apply")
    .argument("<id>", RUN_ID)
    .option("--raw", "leave control characters as they are, for `git apply`")
    .action(async (id, flags) => (await import("./commands/inspect.js")).diff(id, flags));

  command(
    program,
    "audit",
    "say what a run touched, or find events in one run or all",
    "audit --all --since 7d --path .env",
  )
    .argument("[id]", RUN_ID)
    .option("--all", "search every run and exec")
    .option("--since <when>", "only events since an age, such as 7d, or a date in UTC")
    .option("--until <when>", "only events until an age or a date")
    .option("--denied", "only what was refused")
    .option("--type <type>", "only this type, such as net.http, or family, such as net; may be repeated", repeatable)
    .addOption(new Option("--phase <name>", "only this phase").choices(["controller", ...PHASES]))
    .option("--path <glob>", "only events on a matching file or URL path; a bare name matches at any depth")
    .option("--host <host>", "only events for this host, *.pattern or address")
    .option("--events", "list every matching event instead of a summary; --json does so too, one a line")
    .option("--csv", "list the events as CSV that is safe in a spreadsheet")
    .action(async (id, flags) => onExit(await (await import("./commands/audit.js")).audit(id, flags)));

  command(program, "report", "write a run's report as one HTML page, and print its path", "report last -o run.html")
    .argument("<id>", RUN_ID)
    .option("-o, --output <file>", "where to write it, or - for stdout; default: $MAYFLY_HOME/reports/ID.html")
    .action(async (id, flags) => onExit(await (await import("./commands/report.js")).report(id, flags)));

  const policy = program
    .command("policy")
    .description("explain a task's policy, or learn one from a run")
    .addHelpText("after", "\nExample:\n  $ mayfly policy why api.example.com");
  command(
    policy,
    "why",
    "name the rule that decides a host, URL or path",
    "policy why https://api.example.com/v1 --method POST",
  )
    .argument("<target>", "a host, a URL, or a path from the repository's root")
    .option("--task <file>", "the task file; default: mayfly.yaml")
    .option("--repo <url>", "ask as if the task ran on this repository")
    .addOption(new Option("--phase <name>", "whose network rules; default: agent").choices(PHASES))
    .option("--method <name>", "the HTTP method; default for a URL: GET")
    .action(async (target, flags) => (await import("./commands/policy.js")).why(target, flags));
  command(policy, "learn", "print the narrowest policy that would have served a run", "policy learn last")
    .argument("<id>", RUN_ID)
    .action(async (id, flags) => onExit(await (await import("./commands/policy.js")).learn(id, flags)));

  command(
    program,
    "verify",
    "check a run's record, or a commit's receipt, offline",
    "verify --commit HEAD --base origin/main --key mayfly.pub",
  )
    .argument("[run]", `a run's folder, or ${RUN_ID}`)
    .option(
      "--key <file>",
      "trust the PEM public keys in this file or text; may be repeated; default: this machine's",
      repeatable,
    )
    .option("--commit <rev>", "require a run that passed on this commit; with no run, look in this repository's refs")
    .option("--base <rev>", "require that the run started from this commit or its history")
    .option("--policy <name-or-hash>", "require this policy; may be repeated", repeatable)
    .option("--gate <command>", "require that this gate command passed; may be repeated", repeatable)
    .option("--task <file>", "require that the run had exactly this task")
    .addOption(new Option("--isolation <kind>", "require at least this").choices(["vm", "container"]))
    .action(async (run, flags) => onExit(await (await import("./commands/verify.js")).verify(run, flags)));

  const key = program
    .command("key")
    .description("show and rotate the key that signs receipts")
    .addHelpText("after", "\nExample:\n  $ mayfly key show");
  command(key, "show", "print the public key", "key show > mayfly.pub")
    .option("--all", "the retired ones too")
    .action(async (flags) => (await import("./commands/key.js")).show(flags));
  command(key, "rotate", "sign with a new key from now on", "key rotate").action(async (flags) =>
    (await import("./commands/key.js")).rotate(flags),
  );

  const image = program
    .command("image")
    .description("build, list and remove sandbox images")
    .addHelpText("after", "\nExample:\n  $ mayfly image build");
  command(image, "build", "build an image, unless a fresh one is cached", "image build base --force")
    .argument("[name]", "the recipe", "base")
    .option("--agent <preset>", "with this agent preset's package on top")
    .option("--force", "build it even so")
    .action(async (name, flags) => (await import("./commands/image.js")).build(name, flags));
  command(image, "ls", "list the built images", "image ls").action(async (flags) =>
    (await import("./commands/image.js")).ls(flags),
  );
  command(image, "rm", "remove an image and its snapshots", "image rm base")
    .argument("[name]", "the image", "base")
    .action(async (name, flags) => (await import("./commands/image.js")).rm(name, flags));

  command(program, "kill", "stop a run now", "kill last")
    .argument("<id>", RUN_ID)
    .action(async (id, flags) => (await import("./commands/stop.js")).kill(id, flags));

  command(program, "gc", "remove what dead controllers left", "gc").action(async (flags) =>
    (await import("./commands/stop.js")).gc(flags),
  );

  return program;
}
