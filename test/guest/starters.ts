// The ways in which people start a run on a server.
import { appendFileSync } from "node:fs";
import { stringify } from "yaml";
import { COMMIT_ALL } from "../package/ordinary-user.js";
import type { TestFleet } from "../support/fleet.js";
import { finished } from "../support/project.js";
import type { Guest, User } from "./guest.js";

export const homeOf = (user: User) => (user === "root" ? "/root" : "/home/dev");
let serial = 0;

/** A repository with a task, and a Mayfly home of its own. `run` runs a script in it, from a log-in. */
export async function makeCase(guest: Guest, user: User, task: Record<string, any> = {}) {
  const name = `case-${process.pid}-${++serial}`;
  const folder = `${homeOf(user)}/${name}`;
  const enter = `cd ${folder}/repo; export MAYFLY_HOME=${folder}/home`;
  const whole = { version: 1, name, agent: { run: "echo new > a.txt" }, gate: "grep new a.txt", ...task };
  await guest.run(user, `mkdir -p ${folder}/repo; ${enter}; cat >mayfly.yaml; ${COMMIT_ALL}`, stringify(whole));
  const run = (script: string, input?: string) => guest.run(user, `${enter}\n${script}`, input);
  return {
    guest,
    user,
    name,
    folder,
    enter,
    task: whole,
    run,
    json: async (script: string) => JSON.parse(await run(`${script} --json || true`)),
    /** Of the one run that it has, once that has ended. */
    async result() {
      await guest.until(`ls ${folder}/home/runs/*/receipt.json`);
      return JSON.parse(await run("mayfly show last --json"));
    },
  };
}
export type Case = Awaited<ReturnType<typeof makeCase>>;

export interface Started extends AsyncDisposable {
  result(): Promise<any>;
  /** As the kernel or an impatient operator would. */
  kill(): Promise<unknown>;
  /** Runs a `systemctl` command on its service. */
  control?(verb: string): Promise<string>;
}

const withPidFile = ({ enter, folder }: Case) =>
  `${enter}; echo $$ >${folder}/pid; exec mayfly run >${folder}/log 2>&1`;
const killByPidFile = ({ guest, folder }: Case) => guest.run("root", `kill -KILL $(cat ${folder}/pid)`);

async function fromLogin(made: Case): Promise<Started> {
  const session = made.guest.attempt(made.user, withPidFile(made));
  return {
    result: made.result,
    kill: () => killByPidFile(made),
    [Symbol.asyncDispose]: async () => void (await session),
  };
}

/** `@reboot` spares the wait for a whole minute. */
export async function startFromCron({ guest, user }: Case, command: string): Promise<void> {
  const table = `PATH=/usr/local/bin:/usr/bin:/bin\n@reboot ${user} ${command}\n`;
  await guest.run(
    "root",
    "cat >/etc/cron.d/mayfly; rm -f /run/crond.reboot; systemctl reset-failed cron; systemctl restart cron",
    table,
  );
}

async function fromCron(made: Case): Promise<Started> {
  await startFromCron(made, withPidFile(made));
  return { result: made.result, kill: () => killByPidFile(made), [Symbol.asyncDispose]: async () => {} };
}

export type Scope = "user" | "system";

/** Does what `install` says to do, and takes it all away again. */
async function installUnit(made: Case, scope: Scope, words: string) {
  const { user, folder, run } = made;
  const needsSudo = scope === "system" && user !== "root";
  const { service, next } = JSON.parse(
    await run(`mayfly ${words} --${scope} --json ${needsSudo ? `--dir ${folder}/units` : ""}`),
  );
  const unit = service.split("/").at(-1);
  const systemctl = scope === "user" ? "systemctl --user" : "sudo systemctl";
  await run([needsSudo ? `sudo cp ${folder}/units/* /etc/systemd/system` : "", ...next].join("\n"));
  const control = (verb: string) => run(`${systemctl} ${verb} ${unit}`);
  const files = `${scope === "user" ? "~/.config/systemd/user" : "/etc/systemd/system"}/mayfly-*`;
  return {
    control,
    kill: () => control("kill --signal=KILL"),
    async [Symbol.asyncDispose]() {
      await run(
        `${systemctl} disable --now $(basename -a ${files}); sudo rm ${files}; ${systemctl} daemon-reload; ${systemctl} reset-failed`,
      );
    },
  };
}

/** Sets the guest's clock to a minute of this hour. */
const setMinute = (guest: Guest, minute: number) =>
  guest.run("root", `date -u -s "${new Date().toISOString().slice(0, 13)}:${minute}:00"`);

const onSchedule =
  (scope: Scope, words: (name: string) => string) =>
  async (made: Case): Promise<Started> => {
    await setMinute(made.guest, 10);
    await made.run(
      `echo 'trigger: { schedule: "20 * * * *" }' | cat mayfly.yaml - >../loop.yaml; mayfly loop add ../loop.yaml --repo "$PWD"`,
    );
    const unit = await installUnit(made, scope, words(made.name));
    await setMinute(made.guest, 20);
    return { ...unit, result: made.result };
  };

const onWorker =
  (scope: Scope, fleet: () => Promise<TestFleet>) =>
  async (made: Case): Promise<Started> => {
    const { guest, user, name, folder } = made;
    const { settings, ofWorkers, machine } = await fleet();
    // The store refuses a request that is signed at another time.
    await guest.run("root", `date -s @${Math.round(Date.now() / 1000)}`);
    appendFileSync(settings.keys, `${await made.run("mayfly key show")}\n`);
    // Before the guest gets its copy of the senders' keys.
    const sender = machine({ fleet: { queue: name, takeoverAfter: "5m" } });
    const config = JSON.stringify({ version: 1, ...ofWorkers, fleet: settings });
    await guest.lendFiles(user, config.match(/(?<=")\/[^"]+/g)!);
    const link = guest.lendPorts([...new Set(config.match(/(?<=127\.0\.0\.1:)\d+/g)!.map(Number))]);
    await made.run(`cat >${folder}/config.yaml`, config);
    const unit = await installUnit(
      made,
      scope,
      `worker install --queue ${name} --drain 1s --config ${folder}/config.yaml`,
    );
    const submitted = sender.submit({
      ...made.task,
      sandbox: { provisioner: "auto", ...made.task.sandbox },
    });
    return {
      ...unit,
      result: () => finished(submitted),
      async [Symbol.asyncDispose]() {
        submitted.child.kill("SIGKILL");
        await unit[Symbol.asyncDispose]();
        link[Symbol.dispose]();
      },
    };
  };

export const loopUnit = (scope: Scope) => onSchedule(scope, (name) => `loop install ${name}`);
export const serveUnit = (scope: Scope) => onSchedule(scope, () => "serve install");

export const listStarters = (fleet: () => Promise<TestFleet>) =>
  [
    { user: "root", from: "a log-in", start: fromLogin },
    { user: "root", from: "cron", start: fromCron },
    { user: "root", from: "a loop's unit", start: loopUnit("system") },
    { user: "root", from: "serve's unit", start: serveUnit("system") },
    { user: "root", from: "a worker's unit", start: onWorker("system", fleet) },
    { user: "dev", from: "a log-in", start: fromLogin },
    { user: "dev", from: "cron", start: fromCron },
    { user: "dev", from: "a loop's user unit", start: loopUnit("user") },
    { user: "dev", from: "a loop's system unit", start: loopUnit("system") },
    { user: "dev", from: "serve's user unit", start: serveUnit("user") },
    { user: "dev", from: "a worker's system unit", start: onWorker("system", fleet) },
  ] as const;
