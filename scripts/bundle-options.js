// Bundled CommonJS libraries expect these.
const commonJsShim = `import { createRequire as __createRequire } from "node:module";
const require = __createRequire(import.meta.url);
const __dirname = import.meta.dirname;`;

/** Only English messages are used, and one `import { z }` anywhere would put all the others on the start-up path. */
const withoutZodLocales = {
  name: "without-zod-locales",
  setup(build) {
    build.onLoad({ filter: /zod[\\/]v4[\\/]locales[\\/]index\.js$/ }, () => ({
      contents: 'export { default as en } from "./en.js";',
    }));
  },
};

export const bundleOptions = {
  plugins: [withoutZodLocales],
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  minifyWhitespace: true,
  minifySyntax: true,
  external: [
    // ssh2's optional native parts, which it does without.
    "cpu-features",
    "*.node",
    // Only a fleet needs these, and installs them.
    "@temporalio/*",
    "@aws-sdk/*",
  ],
  banner: { js: commonJsShim },
  logLevel: "warning",
};
