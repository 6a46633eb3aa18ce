import { copyFileSync, mkdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";

// Bundled CommonJS libraries expect these.
const commonJsShim = `import { createRequire as __createRequire } from "node:module";
const require = __createRequire(import.meta.url);
const __dirname = import.meta.dirname;`;

/** @type {import("esbuild").Plugin} */
const ownZod = {
  name: "own-zod",
  setup(build) {
    // Only English messages are used, and one `import { z }` anywhere would put all the others on the start-up path.
    build.onLoad({ filter: /zod[\\/]v4[\\/]locales[\\/]index\.js$/ }, () => ({
      contents: 'export { default as en } from "./en.js";',
    }));
    // zod keeps its settings on globalThis, where a library user's own zod would share them.
    build.onLoad({ filter: /zod[\\/]v4[\\/]core[\\/](core|registries)\.js$/ }, ({ path }) => ({
      contents: `const globalThis = {}; ${readFileSync(path, "utf8")}`,
    }));
  },
};

/** @type {import("esbuild").Plugin} */
const withSqlite = {
  name: "with-sqlite",
  setup(build) {
    // The library reads its WebAssembly from the folder that its code lies in.
    build.onLoad({ filter: /node-sqlite3-wasm\.js$/ }, ({ path }) => {
      const [{ outdir }, wasm] = [build.initialOptions, path.replace(/js$/, "wasm")];
      if (outdir === undefined) return undefined;
      mkdirSync(outdir, { recursive: true });
      copyFileSync(wasm, join(outdir, basename(wasm)));
      return undefined;
    });
  },
};

/** @satisfies {import("esbuild").BuildOptions} */
export const bundleOptions = {
  plugins: [ownZod, withSqlite],
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  minifyWhitespace: true,
  minifySyntax: true,
  sourcemap: "linked",
  // `toAscii` shifts the rest of a line away from its source map.
  lineLimit: 500,
  external: [
    // ssh2's optional native parts, which it does without.
    "cpu-features",
    "*.node",
    // Only a fleet needs these, and installs them.
    "@temporalio/*",
    "@aws-sdk/client-s3",
  ],
  banner: { js: commonJsShim },
  logLevel: "warning",
};

/** Large, and needed late or never. Inside the command's script, each would be read at every start. */
export const LATE_LIBRARIES = [
  "@pydantic/genai-prices",
  "@rgrove/parse-xml",
  "@secretlint/secretlint-rule-preset-recommend",
  "@smithy/signature-v4",
  "dockerfile-ast",
  "dockerode",
  "execa",
  "node-sqlite3-wasm",
  "google-auth-library",
  "libpg-query",
  "pino",
  "smol-toml",
  "ssh2",
  "ssh2/lib/client.js",
  "unbash",
  "undici",
];

/** @param {string} library */
export const scriptOf = (library) => `library-${library.replace(/\W+/g, "-").replace(/^-/, "")}`;

/** @type {import("esbuild").Plugin} */
const withoutLateLibraries = {
  name: "without-late-libraries",
  setup(build) {
    build.onResolve({ filter: new RegExp(`^(${LATE_LIBRARIES.join("|")})$`) }, ({ path, kind }) =>
      kind === "entry-point" ? undefined : { path: `./${scriptOf(path)}.cjs`, external: true },
    );
    build.onResolve({ filter: /^\.\/sdk-chain\.js$/ }, () => ({ path: "./aws-chain.cjs", external: true }));
    // Half a megabyte, which only a run that calls AWS needs.
    build.onResolve({ filter: /^\.\/endpoints\.json$/ }, () => ({ path: "./aws-endpoints.cjs", external: true }));
  },
};

export const RELAYS_SSH = "ssh2/lib/client.js";

/** A relay offers only AES-GCM, and uses no SFTP or agent. Each of these would be compiled at its every start. */
const UNUSED_SSH = {
  "poly1305.js": "module.exports = async () => ({ _malloc() {}, cwrap() {} });",
  "SFTP.js": "exports.SFTP = class {};",
  "agent.js": "exports.isAgent = () => false;",
};

/** @type {import("esbuild").Plugin} */
export const withoutUnusedSsh = {
  name: "without-unused-ssh",
  setup(build) {
    for (const [file, contents] of Object.entries(UNUSED_SSH))
      build.onLoad({ filter: new RegExp(`ssh2[\\\\/]lib[\\\\/](.*[\\\\/])?${file}$`) }, () => ({ contents }));
  },
};

/** @satisfies {import("esbuild").BuildOptions} */
export const asCommonJs = {
  format: "cjs",
  outExtension: { ".js": ".cjs" },
  define: { "import.meta.dirname": "__dirname" },
};

/**
 * Each script is one function, for src/cli/start.ts to call. Late imports still run only when they are reached.
 * @satisfies {import("esbuild").BuildOptions}
 */
export const scriptOptions = {
  ...bundleOptions,
  plugins: [...bundleOptions.plugins, withoutLateLibraries],
  splitting: false,
  ...asCommonJs,
  // A script from a code cache cannot `import()`. With no templates, no text is raw, so all of it can be escaped.
  supported: { "dynamic-import": false, "template-literal": false },
  banner: { js: '(function (module, exports, require, __dirname) { "use strict";' },
  footer: { js: "})" },
};

/**
 * esbuild leaves regular expressions as they are, and one wide character makes V8 decode and widen the whole file.
 * @param {string} code
 */
export const toAscii = (code) =>
  code.replace(/\\?[\u0080-\uffff]|\\\\/g, (text) =>
    text === "\\\\"
      ? text
      : `\\u${text
          .charCodeAt(text.length - 1)
          .toString(16)
          .padStart(4, "0")}`,
  );
