// Bundled CommonJS libraries expect these.
const commonJsShim = `import { createRequire as __createRequire } from "node:module";
const require = __createRequire(import.meta.url);
const __dirname = import.meta.dirname;`;

export const bundleOptions = {
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  minifyWhitespace: true,
  minifySyntax: true,
  // ssh2's optional native parts, which it does without.
  external: ["cpu-features", "*.node"],
  banner: { js: commonJsShim },
  logLevel: "warning",
};
