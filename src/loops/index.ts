export type { Caps } from "./caps.js";
export type { SkipReason, Turn } from "./history.js";
export { type AddedLoop, type AddOptions, addLoop, pauseLoop, removeLoop, unpauseLoop } from "./manage.js";
export { isMayflysBranch, mendsOwnBranches } from "./own-branches.js";
export { runScheduler, type SchedulerOptions } from "./scheduler.js";
export { settleLoop } from "./settle.js";
export { type LoopDetail, type LoopStatus, type LoopSummary, listLoops, showLoop } from "./status.js";
export { type Loop, loopNames, placesFor, readLoop } from "./store.js";
export { runTurn, type TurnOptions, type TurnResult } from "./turn.js";
