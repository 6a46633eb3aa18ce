export { type Collection, collectWork, WorkCollector } from "./collect.js";
export { advanceWorkspace, keptRef, type LoadOptions, loadWorkspace } from "./load.js";
export { serveOrigin } from "./origin.js";
export { restoreTrackedFiles } from "./restore.js";
export { steeringFiles } from "./steering.js";
export { noteSetupChanges, type SetupChanges } from "./survey.js";
