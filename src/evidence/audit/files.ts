import type { StoredEvent } from "../journal-format.js";
import { type Listed, Tally } from "./tally.js";
import { repositoryPath, textOf } from "./values.js";

/** `tooling` is what git and package managers keep in the workspace, which would bury the project's own files. */
export const FILE_AREAS = ["workspace", "tooling", "system"] as const;
export type FileArea = (typeof FILE_AREAS)[number];
const TOOLING = /(^|\/)(\.git|node_modules|\.venv|__pycache__)(\/|$)/;

export interface FileRow {
  readonly path: string;
  /** The name of the first program that did it. */
  readonly program: string;
  /** Its last change was to be deleted or renamed away. */
  isGone: boolean;
}

export type FileLists = Readonly<Record<FileArea, Readonly<Record<"read" | "written", Listed<FileRow>>>>>;

function areaOf(path: string): FileArea {
  const inside = repositoryPath(path);
  if (inside === undefined) return "system";
  return TOOLING.test(inside) ? "tooling" : "workspace";
}

const newArea = () => ({ read: new Tally<FileRow>(), written: new Tally<FileRow>() });

/** Six lists, so that a flood of one kind cannot crowd out the others. */
export class FileTally {
  readonly #areas = { workspace: newArea(), tooling: newArea(), system: newArea() };

  /** Takes an allowed `file.*` event. */
  add(event: StoredEvent): void {
    const { type, path, to, program } = event;
    const isGone = type === "file.delete" || type === "file.rename";
    this.#note(type === "file.read" ? "read" : "written", textOf(path), textOf(program), isGone);
    if (typeof to === "string") this.#note("written", to, textOf(program), false);
  }

  lists(): FileLists {
    const listsOf = (area: FileArea) => ({
      read: this.#areas[area].read.list(),
      written: this.#areas[area].written.list(),
    });
    return { workspace: listsOf("workspace"), tooling: listsOf("tooling"), system: listsOf("system") };
  }

  #note(use: "read" | "written", path: string, program: string, isGone: boolean): void {
    const row = this.#areas[areaOf(path)][use].row(path, () => ({
      path,
      program: program.slice(program.lastIndexOf("/") + 1),
      isGone,
    }));
    if (row) row.isGone = isGone;
  }
}
