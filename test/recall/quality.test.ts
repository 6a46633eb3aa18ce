import { expect, test } from "vitest";
import { FULL } from "../support/project.js";
import { measureQuality } from "./quality.js";

test.runIf(FULL)(
  "on real docs, with a real model, hybrid search does as well as the better of its halves",
  { timeout: 600_000 },
  async () => {
    const { byName, byParaphrase } = await measureQuality("undici");
    const total = (way: keyof typeof byName) => byName[way] + byParaphrase[way];
    expect(total("vectors")).toBeGreaterThan(10);
    expect(total("keyword")).toBeGreaterThan(30);
    expect(total("hybrid")).toBeGreaterThanOrEqual(Math.max(total("keyword"), total("vectors")));
  },
);
