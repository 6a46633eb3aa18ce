/**
 * Matches items against a pattern in which a gap stands for any run of items. It takes at most pattern × items steps,
 * where a regular expression could be made to backtrack for ever.
 */
export function matchWithGaps<Part, Item>(
  pattern: ArrayLike<Part>,
  items: ArrayLike<Item>,
  isGap: (part: Part) => boolean,
  fits: (part: Part, item: Item) => boolean,
): boolean {
  let partAt = 0;
  let itemAt = 0;
  let afterGap = -1;
  let gapEnd = 0;
  while (itemAt < items.length || partAt < pattern.length) {
    const part = pattern[partAt];
    const item = items[itemAt];
    if (part !== undefined && isGap(part)) {
      afterGap = ++partAt;
      gapEnd = itemAt;
    } else if (part !== undefined && item !== undefined && fits(part, item)) {
      partAt++;
      itemAt++;
    } else if (afterGap >= 0 && gapEnd < items.length) {
      partAt = afterGap;
      itemAt = ++gapEnd;
    } else {
      return false;
    }
  }
  return true;
}
