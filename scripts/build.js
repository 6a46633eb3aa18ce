import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

// Bundled CommonJS libraries expect these.
const commonJsShim = `import { createRequire as __createRequire } from "node:module";
const require = __createRequire(import.meta.url);
const __dirname = import.meta.dirname;`;

// Any folder directly under dist will do.
const outdir = process.env.MAYFLY_DIST ?? "dist/js";
rmSync(outdir, { recursive: true, force: true });
await build({
  entryPoints: { mayfly: "src/cli/main.ts", index: "src/index.ts", schemas: "src/task/json-schemas.ts" },
  outdir,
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
});

const { jsonSchemas } = await import(`../${outdir}/schemas.js`);
mkdirSync("schemas", { recursive: true });
for (const [name, schema] of Object.entries(jsonSchemas())) {
  writeFileSync(`schemas/${name}.schema.json`, `${JSON.stringify(schema, null, 2)}\n`);
}
