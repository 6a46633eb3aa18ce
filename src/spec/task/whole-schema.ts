// The task's schema with every feature loaded, for editors and for code that reads a task without waiting.
import { parseOrExplain } from "../issues.js";
import { openTaskDocument, type TaskFile } from "./file.js";
import { taskKeys as files } from "./files-keys.js";
import { taskKeys as network } from "./network-keys.js";
import { taskKeys as outputs } from "./output-keys.js";
import { taskKeys as prove } from "./prove-keys.js";
import { taskKeys as publish } from "./publish-keys.js";
import { taskKeys as repo } from "./repo-keys.js";
import { taskSchemaWith } from "./schema.js";
import { taskKeys as services } from "./services-keys.js";
import { taskKeys as tools } from "./tools-keys.js";
import { taskKeys as trigger } from "./trigger-keys.js";

export const taskSchema = taskSchemaWith({
  ...files,
  ...network,
  ...outputs,
  ...prove,
  ...publish,
  ...repo,
  ...services,
  ...tools,
  ...trigger,
});

export function parseRecordedTask(path: string, bytes: Buffer): TaskFile {
  return { ...parseOrExplain(openTaskDocument(path, bytes, true), taskSchema), path, bytes };
}
