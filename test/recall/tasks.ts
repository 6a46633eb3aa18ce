import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Project, taskYaml } from "../support/project.js";

/** Gives the arguments that run it. It lies outside the repository, so that the base stays the same. */
export function writeTask(project: Pick<Project, "folder" | "repo">, task: Record<string, any>): string[] {
  const path = join(project.folder, `${task.name ?? "task"}.yaml`);
  writeFileSync(path, taskYaml(task));
  return [path, "--repo", project.repo.root];
}
