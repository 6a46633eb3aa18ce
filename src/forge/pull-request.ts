import type { Clock, Proposal, PullRequest, PullRequests } from "./forge.js";
import { ForgeError, hasStatus } from "./http.js";
import { RETRY_PAUSES_MS } from "./limits.js";

/**
 * After any failure the forge is asked whether it has the pull request, and only if it says no is it asked to make
 * one again. A forge that has not yet noticed the push, or its own pull request, refuses for a moment.
 */
export async function proposeOnce(
  api: PullRequests,
  proposal: Proposal,
  clock: Clock,
  signal: AbortSignal,
): Promise<PullRequest> {
  const pausesMs: number[] = [...RETRY_PAUSES_MS];
  for (;;) {
    try {
      return await api.create(proposal);
    } catch (error) {
      if (!(error instanceof ForgeError) || hasStatus(error, 401, 403, 429)) throw error;
      const pauseMs = pausesMs.shift();
      await clock.sleep(pauseMs ?? 0, signal);
      const found = await api.find(proposal);
      if (found) return found;
      if (pauseMs === undefined) throw error;
    }
  }
}
