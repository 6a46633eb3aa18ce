import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const PACKAGE_FOLDER = /^.*node_modules\/(@[^/]+\/)?[^/]+/;
const LEGAL_FILE = /^(licen[sc]e|copying|notice)([.-].*)?$/i;

function noticeOf(folder) {
  const { name, version, license, licenses, author } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const texts = readdirSync(folder)
    .filter((file) => LEGAL_FILE.test(file))
    .map((file) => readFileSync(join(folder, file), "utf8").trim());
  const terms = license ?? licenses?.map(({ type }) => type).join(" OR ");
  if (!terms && texts.length === 0) throw new Error(`${name} states no licence, so it cannot be bundled.`);
  const instead = `Its package has no licence file.${author ? ` Its author is ${author.name ?? author}.` : ""}`;
  return `== ${name} ${version} (${terms ?? "see below"}) ==\n\n${texts.join("\n\n") || instead}\n`;
}

/** The licences of all packages that have code in these esbuild outputs. */
export function noticesOf(metafiles) {
  const folders = metafiles
    .flatMap(({ outputs }) => Object.values(outputs))
    .flatMap(({ inputs }) => Object.keys(inputs))
    .filter((path) => !path.startsWith("(disabled)"))
    .flatMap((path) => PACKAGE_FOLDER.exec(path)?.[0] ?? []);
  const notices = new Set([...new Set(folders)].map(noticeOf).sort());
  return ["The scripts in this folder include code from these packages.\n", ...notices].join("\n");
}
