import { copyFileSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import {
  asCommonJs,
  bundleOptions,
  LATE_LIBRARIES,
  RELAYS_SSH,
  scriptOf,
  scriptOptions,
  toAscii,
  withoutUnusedSsh,
} from "./bundle-options.js";
import { listBundled, listEmbedded } from "./bundled.js";
import { noticesOf } from "./notices.js";
import { billLockFile, sbomOf } from "./sbom.js";

// Any folder directly under dist will do.
const outdir = process.env.MAYFLY_DIST ?? "dist/js";
const entryPoints = {
  index: "src/index.ts",
  telemetry: "src/engine/telemetry/thread.ts",
  schemas: "src/spec/json-schemas.ts",
  probe: "src/sandbox/observer/probe.ts",
};
rmSync(outdir, { recursive: true, force: true });
const scripts = {
  command: "src/cli/main.ts",
  "first-relay": "src/cli/first-relay.ts",
  relay: "src/exposed/relay.ts",
  inspector: "src/exposed/inspector.ts",
  unpacker: "src/exposed/unpacker.ts",
  server: "src/exposed/server.ts",
  "aws-chain": "src/secrets/aws/sdk-chain.ts",
  "aws-endpoints": "scripts/aws-endpoints-entry.cjs",
  ...Object.fromEntries(LATE_LIBRARIES.filter((name) => name !== RELAYS_SSH).map((name) => [scriptOf(name), name])),
};
const starter = { ...bundleOptions, splitting: false, outdir, banner: {}, metafile: /** @type {const} */ (true) };
const [bill, ...builds] = await Promise.all([
  billLockFile(),
  build({ ...scriptOptions, entryPoints: scripts, outdir, write: false, metafile: true }),
  build({
    ...scriptOptions,
    plugins: [...scriptOptions.plugins, withoutUnusedSsh],
    entryPoints: { [scriptOf(RELAYS_SSH)]: RELAYS_SSH },
    outdir,
    write: false,
    metafile: true,
  }),
  build({ ...starter, entryPoints: { mayfly: "src/cli/start.ts" } }),
  // Node starts CommonJS sooner than a module.
  build({ ...starter, ...asCommonJs, entryPoints: { child: "src/jail/start.ts" } }),
  build({ ...bundleOptions, entryPoints, outdir, metafile: true }),
]);
for (const { path, text } of [...builds[0].outputFiles, ...builds[1].outputFiles])
  writeFileSync(path, path.endsWith(".map") ? text : toAscii(text));
// PostgreSQL's parser looks for this beside its script.
copyFileSync("node_modules/libpg-query/wasm/libpg-query.wasm", `${outdir}/libpg-query.wasm`);
const bundled = listBundled(builds.map(({ metafile }) => metafile));
writeFileSync(`${outdir}/THIRD-PARTY-NOTICES.txt`, noticesOf(bundled));
writeFileSync(`${outdir}/sbom.cdx.json`, `${JSON.stringify(sbomOf(bill, bundled, listEmbedded(outdir)), null, 2)}\n`);

const { describeProbe } = await import(`../${outdir}/probe.js`);
writeFileSync(`${outdir}/probe.txt`, describeProbe());

const { jsonSchemas } = await import(`../${outdir}/schemas.js`);
mkdirSync("schemas", { recursive: true });
for (const [name, schema] of Object.entries(await jsonSchemas())) {
  writeFileSync(`schemas/${name}.schema.json`, `${JSON.stringify(schema, null, 2)}\n`);
}
