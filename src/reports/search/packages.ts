// Tells a package from the path that it was downloaded from, or from where it was installed. Mirrors put any prefix
// before a registry's paths, so only their ends count.

type Pattern = readonly [registry: string, pattern: RegExp];

const DOWNLOADS: readonly Pattern[] = [
  ["npm", /\/(?<name>(?:@[^/]+\/)?(?<base>[^/]+))\/-\/(?:@[^/]+\/)?\k<base>-(?<version>\d[^/]*)\.tgz$/],
  ["pypi", /\/(?<name>[^/-]+)-(?<version>\d[^/-]*)-[^/]+\.whl(?:\.metadata)?$/],
  ["pypi", /\/(?:packages|simple|\+f)\/(?:.*\/)?(?<name>[^/]+)-(?<version>\d[^/-]*)\.(?:tar\.gz|zip)$/],
  ["go", /\/(?<name>[^/]+\.[a-z]+\/.+?|[^/]+\.[a-z]+)\/@v\/v(?<version>[^/]+)\.zip$/],
  ["cargo", /\/(?<name>[^/]+?)-(?<version>\d+\.\d+\.[^/]+)\.crate$/],
  ["cargo", /\/(?<name>[^/]+)\/(?<version>\d+\.\d+\.[^/]+)\/download$/],
  ["gem", /\/gems\/(?<name>[^/]+?)-(?<version>\d[^/-]*)(?:-[^/]+)?\.gem$/],
  ["maven", /\/(?<name>[^/]+)\/(?<version>\d[^/]*)\/\k<name>-\k<version>[^/]*\.[jaw]ar$/],
  ["nuget", /\/(?<name>[^/]+)\/(?<version>\d[^/]*)\/[^/]+\.nupkg$/],
  ["deb", /\/(?<name>[^/_]+)_(?<version>[^/_]+)_[^/_]+\.deb$/],
];

const INSTALLED: readonly Pattern[] = [
  ["npm", /^.*\/node_modules\/(?<name>(?:@[^/]+\/)?[^/.@][^/]*)\//s],
  ["pypi", /\/(?:site|dist)-packages\/(?<name>[^/-]+)-(?<version>\d[^/-]*)\.dist-info(?:\/|$)/],
];

/** No registry's path is longer, and the patterns above would be slow on a very long one. */
const MAX_PATH_CHARACTERS = 600;

/** PyPI takes these for one name. In npm they are different packages, which is what look-alikes rely on. */
const pypiName = (name: string) => name.replace(/[-_.]+/g, "-");

function firstMatch(patterns: readonly Pattern[], path: string): string | undefined {
  for (const [registry, pattern] of path.length > MAX_PATH_CHARACTERS ? [] : patterns) {
    const { name, version } = pattern.exec(path)?.groups ?? {};
    if (name === undefined) continue;
    // Go writes a capital as `!` and the small letter.
    const plain = registry === "pypi" ? pypiName(name) : name.replaceAll("!", "");
    return `${registry}:${plain}${version ? `@${version}` : ""}`.toLowerCase();
  }
  return undefined;
}

const decoded = (urlPath: string) =>
  urlPath.replace(/%[2-7][0-9a-f]/gi, (escaped) => String.fromCharCode(Number.parseInt(escaped.slice(1), 16)));

/** Such as `npm:left-pad@1.3.0`. */
export const downloadedPackage = (urlPath: string): string | undefined => firstMatch(DOWNLOADS, decoded(urlPath));

/** It has a version only where the path tells it. */
export const installedPackage = (path: string): string | undefined =>
  path.includes("/node_modules/") || path.includes("-packages/") ? firstMatch(INSTALLED, path) : undefined;

function partsOf(text: string) {
  const [, registry, name = "", version] = /^(?:([a-z]+):)?(.[^@]*)(?:@v?(.*))?$/s.exec(text.toLowerCase()) ?? [];
  return { registry, name, version };
}

/** Takes `NAME` or `NAME@VERSION`, perhaps after a registry such as `npm:`. `part` is in every package that matches. */
export function compilePackage(wantedText: string) {
  const wanted = partsOf(wantedText.replace("==", "@"));
  const [part = ""] = wanted.name.split(/[-_.]/).sort((a, b) => b.length - a.length);
  const matches = (text: string) => {
    const { registry, name, version } = partsOf(text);
    if (wanted.registry !== undefined && wanted.registry !== registry) return false;
    if (wanted.version !== undefined && wanted.version !== version) return false;
    return name === (registry === "pypi" ? pypiName(wanted.name) : wanted.name);
  };
  return { part, matches };
}
