export { type Collection, collectWork, noteSetupChanges, type SetupChanges } from "./collect.js";
export { advanceWorkspace, loadWorkspace } from "./load.js";
export { serveOrigin } from "./origin.js";
export { restoreTrackedFiles } from "./restore.js";
export { steeringFiles } from "./steering.js";
