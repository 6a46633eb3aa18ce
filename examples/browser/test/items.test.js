import assert from "node:assert/strict";
import { test } from "node:test";
import { tidy } from "../app/items.js";

test("a name loses its spare spaces", () => assert.equal(tidy(" green  tea "), "green tea"));
