import { expect, test } from "vitest";
import { FULL } from "../support/project.js";
import { measureQuality } from "./quality.js";

test.runIf(FULL).for(["undici", "pino"] as const)(
  "on %s's docs, with a real model, hybrid search does as well as the better of its halves",
  { timeout: 600_000 },
  async (name, { annotate }) => {
    const figures = await measureQuality(name);
    await annotate(JSON.stringify(figures));
    const total = (way: keyof typeof figures.byName) => figures.byName[way] + figures.byParaphrase[way];
    expect(total("vectors")).toBeGreaterThan(15);
    expect(total("keyword")).toBeGreaterThan(30);
    expect(total("hybrid")).toBeGreaterThanOrEqual(Math.max(total("keyword"), total("vectors")));
  },
);
