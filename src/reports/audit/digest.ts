import { MayflyError } from "../../base/errors.js";
import { readResult } from "../../journal/reader.js";
import type { RunResult } from "../../journal/result.js";
import type { RunFolder } from "../../journal/store.js";
import type { StoredEvent } from "../../journal/stored-event.js";
import { settingFor } from "../../spec/task/trace-keys.js";
import { Adviser } from "./advice.js";
import { type FileLists, FileTally } from "./files.js";
import { History, type Milestone } from "./history.js";
import { type HostRow, HostTally } from "./hosts.js";
import { MAX_COMMAND_LINE_CHARACTERS, MAX_COMMAND_LINES, MAX_PROGRAMS } from "./limits.js";
import { parseGrant } from "./recorded-grant.js";
import { scanJournal } from "./scan.js";
import { attemptOf, placeOf } from "./subjects.js";
import { type Listed, Tally } from "./tally.js";
import { clip, commandLine, numberOf, textOf, textsOf } from "./values.js";

export interface DenialRow {
  /** The first attempt of those that were refused for this reason. */
  readonly attempt: string;
  readonly phase: string;
  readonly reason: string;
  readonly suggestion: string | undefined;
  count: number;
  /** Not all of them were for the path in `attempt`. */
  hasOtherPaths?: true;
}

export interface ProgramRow {
  readonly path: string;
  readonly commandLines: string[];
  /** Repeats within a phase were folded by the tracer. */
  count: number;
}

export interface ModelRow {
  readonly model: string;
  count: number;
  tokens: number;
  usd: number;
  /** Calls whose usage could not be read, and were charged at their worst. */
  estimated: number;
  unpriced: number;
}

export interface PhaseRow {
  readonly phase: string;
  files: number;
  programs: number;
  requests: number;
  denied: number;
}

type Counted<Row> = Row & { count: number };

/** All that is worth saying of one journal, as plain data of bounded size. */
export interface Digest {
  readonly id: string;
  readonly events: number;
  /** What is wrong with the journal. */
  readonly problems: readonly string[];
  readonly starter: Starter | undefined;
  /** Absent when no state can be read. */
  readonly result: RunResult | undefined;
  readonly history: Listed<Milestone>;
  readonly phases: Listed<PhaseRow>;
  readonly denials: Listed<DenialRow>;
  readonly hosts: Listed<HostRow>;
  readonly lookedUpOnly: Listed<string>;
  readonly secrets: Listed<Counted<{ name: string; host: string }>>;
  readonly programs: Listed<ProgramRow>;
  readonly files: FileLists;
  readonly models: Listed<ModelRow>;
  /** Requests that may be billed and are in no total. */
  readonly unmetered: number;
  /** Phases in which commands ran with no tracer. */
  readonly untracedPhases: readonly string[];
}

export interface Starter {
  readonly user: string;
  readonly machine: string;
  readonly time: string;
  readonly mayfly: string;
}

export const starterOf = ({ user, machine, time, mayfly }: StoredEvent): Starter => ({
  user: textOf(user),
  machine: textOf(machine),
  time,
  mayfly: textOf(mayfly),
});

export function resultIfReadable(run: RunFolder): RunResult | undefined {
  try {
    return readResult(run);
  } catch (error) {
    if (error instanceof MayflyError || (error instanceof Error && "syscall" in error)) return undefined;
    throw error;
  }
}

function count(row: { count: number } | undefined): void {
  if (row) row.count++;
}

class Folder {
  events = 0;
  unmetered = 0;
  traced: Readonly<Record<string, boolean>> = {};
  starter: Starter | undefined;
  readonly adviser = new Adviser();
  readonly history = new History();
  readonly phases = new Tally<PhaseRow>();
  readonly denials = new Tally<DenialRow>();
  readonly hosts = new HostTally();
  readonly secrets = new Tally<Digest["secrets"]["rows"][number]>();
  readonly programs = new Tally<ProgramRow>(MAX_PROGRAMS);
  readonly files = new FileTally();
  readonly models = new Tally<ModelRow>();

  add(event: StoredEvent): void {
    const { phase } = event;
    this.events++;
    this.adviser.see(event);
    this.history.add(event);
    const inPhase = this.phases.row(phase, () => ({ phase, files: 0, programs: 0, requests: 0, denied: 0 }));
    this.hosts.add(event);
    const counter = event.verdict === "deny" ? this.#addDenial(event) : this.#addAllowed(event);
    if (inPhase && counter) inPhase[counter]++;
  }

  #addDenial(event: StoredEvent): "denied" {
    const [attempt, reason, suggestion] = [attemptOf(event), textOf(event.reason), this.adviser.advise(event)];
    // One method on one refused host is one row, however many paths were tried.
    const isByHost = event.type === "net.http" && event.meaning === undefined;
    const subject = isByHost ? `${textOf(event.method)} ${placeOf(event)}` : attempt;
    const key = [event.phase, subject, reason, suggestion].join("\0");
    const row = this.denials.row(key, () => ({ attempt, phase: event.phase, reason, suggestion, count: 0 }));
    count(row);
    if (row && row.attempt !== attempt) row.hasOtherPaths = true;
    return "denied";
  }

  #addAllowed(event: StoredEvent): "files" | "programs" | "requests" | undefined {
    if (event.type.startsWith("file.")) {
      this.files.add(event);
      return "files";
    }
    switch (event.type) {
      case "process.exec":
        this.#addProgram(textOf(event.path), textsOf(event.args));
        return "programs";
      case "net.http":
      case "net.open":
        return "requests";
      case "run.started":
        this.starter ??= starterOf(event);
        break;
      case "run.granted":
        this.traced = parseGrant(event.grant)?.trace ?? {};
        break;
      case "secret.used": {
        const [name, host] = [textOf(event.name), textOf(event.host)];
        count(this.secrets.row(`${name} ${host}`, () => ({ name, host, count: 0 })));
        break;
      }
      case "model.unmetered":
        this.unmetered++;
        break;
      case "model.usage":
        this.#addUsage(event);
    }
    return undefined;
  }

  #addProgram(path: string, args: readonly string[]): void {
    const row = this.programs.row(path, () => ({ path, commandLines: [], count: 0 }));
    count(row);
    if (row === undefined || row.commandLines.length >= MAX_COMMAND_LINES) return;
    // A copy, as a slice would keep the whole of a long line alive.
    const line = structuredClone(clip(commandLine(args), MAX_COMMAND_LINE_CHARACTERS));
    if (!row.commandLines.includes(line)) row.commandLines.push(line);
  }

  #addUsage(event: StoredEvent): void {
    const model = textOf(event.model);
    const row = this.models.row(model, () => ({ model, tokens: 0, usd: 0, count: 0, estimated: 0, unpriced: 0 }));
    if (row === undefined) return;
    row.count++;
    row.tokens += numberOf(event.tokens);
    row.usd += numberOf(event.usd);
    if (event.estimated) row.estimated++;
    if (event.unpriced) row.unpriced++;
  }
}

/** Reads a run's journal once, from its start to its end. `onEvent` may fold more of it on the way. */
export async function digestRun(run: RunFolder, onEvent?: (event: StoredEvent) => void): Promise<Digest> {
  const folder = new Folder();
  const problems = await scanJournal(run, (event) => {
    folder.add(event);
    onEvent?.(event);
  });
  const phases = folder.phases.list();
  return {
    id: run.id,
    events: folder.events,
    problems,
    starter: folder.starter,
    result: resultIfReadable(run),
    history: folder.history.list(),
    phases,
    denials: folder.denials.list(),
    ...folder.hosts.lists(),
    secrets: folder.secrets.list(),
    programs: folder.programs.list(),
    files: folder.files.lists(),
    models: folder.models.list(),
    unmetered: folder.unmetered,
    untracedPhases: phases.rows
      .filter(({ phase, files, programs }) => phase !== "controller" && files + programs === 0)
      // A traced phase may be silent, such as a gate of shell built-ins.
      .filter(({ phase }) => folder.traced[settingFor(phase)] !== true)
      .map(({ phase }) => phase),
  };
}
