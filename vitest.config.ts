import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // Generous, because an emulated VM on a busy machine is slow. No test asserts on time.
    testTimeout: 300_000,
    hookTimeout: 300_000,
    globalSetup: "test/support/build-image.ts",
    maxWorkers: 2,
  },
});
