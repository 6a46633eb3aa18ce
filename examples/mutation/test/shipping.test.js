import assert from "node:assert/strict";
import { test } from "node:test";
import { shippingFor } from "../src/shipping.js";

test("shipping costs 5 euros", () => assert.equal(shippingFor(10), 5));
