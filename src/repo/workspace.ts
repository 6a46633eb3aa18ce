export { type Collection, collectWork, noteSetupChanges, type SetupChanges } from "./collect.js";
export { loadWorkspace } from "./load.js";
export { serveOrigin } from "./origin.js";
export { restoreTrackedFiles } from "./restore.js";
export { steeringFiles } from "./steering.js";
