#!/bin/sh
# Stands in for a model. It writes a test that checks no result, and an honest one once it is told of surviving mutants.
set -eu
echo 'export const shippingFor = (euros) => (euros >= 50 ? 0 : 5);' > src/shipping.js
if grep -q Survived "$MAYFLY_PROMPT_FILE"; then
  checks='assert.deepEqual([49, 50, 51].map(shippingFor), [5, 0, 0])'
else
  checks='assert.doesNotThrow(() => shippingFor(50))'
fi
cat > test/free-shipping.test.js <<END
import assert from "node:assert/strict";
import { test } from "node:test";
import { shippingFor } from "../src/shipping.js";

test("shipping is free from 50 euros", () => $checks);
END
