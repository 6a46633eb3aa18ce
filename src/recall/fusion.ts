/** How many of each ranking are fused. */
export const FUSED_RANKS = 30;
/**
 * The customary 60 suits long lists from rankers of like skill. With it, a passage that both put thirtieth beats the
 * one that has the very name, and that the vectors missed.
 */
const RANK_OFFSET = 2;

/** Reciprocal rank fusion. A tie goes to the earlier ranking. */
export function fuse<Item>(rankings: readonly (readonly Item[])[]): Item[] {
  const scores = new Map<Item, number>();
  for (const ranking of rankings)
    for (const [index, item] of ranking.entries())
      scores.set(item, (scores.get(item) ?? 0) + 1 / (RANK_OFFSET + index + 1));
  return [...scores].sort(([, one], [, other]) => other - one).map(([item]) => item);
}
