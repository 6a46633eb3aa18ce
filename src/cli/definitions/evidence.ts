import { type Command, Option } from "commander";
import { command, group, type OnExit, PHASES, RUN_ID, repeatable } from "./shared.js";

export function defineEvidenceCommands(program: Command, onExit: OnExit): void {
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
    .option("--package <name>", "only events for this package, as NAME or NAME@VERSION")
    .option("--secret <name>", "only the grant and the uses of this secret")
    .option("--repo <name>", "with --all, only runs of this repository, such as acme/app")
    .option("--by <name>", "with --all, only runs that this person started")
    .option("--events", "list every matching event instead of a summary; --json does so too, one a line")
    .option("--csv", "list the events as CSV that is safe in a spreadsheet")
    .addOption(
      new Option("--ocsf", "list the events as OCSF, one a line").conflicts(["csv", "raw"]).implies({ json: true }),
    )
    .option("--raw", "print the journal's exact bytes, also once it is packed")
    .action(async (id, flags) => onExit(await (await import("../commands/audit.js")).audit(id, flags)));

  command(program, "report", "write a run's report as one HTML page, and print its path", "report last -o run.html")
    .argument("<id>", RUN_ID)
    .option("-o, --output <file>", "where to write it, or - for stdout; default: $MAYFLY_HOME/reports/ID.html")
    .action(async (id, flags) => onExit(await (await import("../commands/report.js")).report(id, flags)));

  const policy = group(
    program,
    "policy",
    "explain a task's policy, or learn one from a run",
    "policy why api.example.com",
  );
  command(
    policy,
    "why",
    "name the rule that decides a host, URL or path",
    "policy why https://api.example.com/v1 --method POST",
  )
    .argument("<target>", "a host, a URL, or a path from the repository's root")
    .option("--task <file>", "the task file; default: mayfly.yaml")
    .option("--repo <url>", "ask as if the task ran on this repository")
    .addOption(
      new Option("--phase <name>", "whose network rules; default: agent").choices([
        "setup",
        "agent",
        "gate-setup",
        "gate",
        "base-gate-setup",
        "base-gate",
      ]),
    )
    .option("--method <name>", "the HTTP method; default for a URL: GET")
    .option("--request <words>", 'for a host with a protocol, such as "list pods in shop"')
    .action(async (target, flags) => (await import("../commands/policy.js")).why(target, flags));
  command(policy, "learn", "print the narrowest policy that would have served a run", "policy learn last")
    .argument("<id>", RUN_ID)
    .action(async (id, flags) => onExit(await (await import("../commands/policy.js")).learn(id, flags)));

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
    .option("--approved", "require that a known person approved the commit, and had not asked for it")
    .option("--approver <who>", "as --approved, by this name or ISSUER#SUBJECT; may be repeated", repeatable)
    .addOption(new Option("--isolation <kind>", "require at least this").choices(["vm", "container"]))
    .action(async (run, flags) => onExit(await (await import("../commands/verify.js")).verify(run, flags)));

  const key = group(program, "key", "show and rotate the key that signs receipts", "key show");
  command(key, "show", "print the public key", "key show > mayfly.pub")
    .option("--all", "the retired ones too")
    .action(async (flags) => (await import("../commands/key.js")).show(flags));
  command(key, "rotate", "sign with a new key from now on", "key rotate").action(async (flags) =>
    (await import("../commands/key.js")).rotate(flags),
  );
}
