import assert from "node:assert/strict";
import { test } from "node:test";
import { withTax } from "../src/price.js";

test("adds tax", () => assert.equal(withTax(1000), 1210));
