import assert from "node:assert/strict";
import { test } from "node:test";
import { ticks } from "../results/scale";

test("ticks are round, and hold the range", () => {
  assert.deepEqual(ticks(0, 0.064), [0, 0.02, 0.04, 0.06, 0.08]);
  assert.deepEqual(ticks(0.27, 0.9), [0.2, 0.4, 0.6, 0.8, 1]);
  assert.deepEqual(ticks(-3, -3), [-3, -2]);
});
