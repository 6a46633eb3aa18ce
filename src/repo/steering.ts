const MANIFESTS =
  /^(package\.json|deno\.jsonc?|pnpm-workspace\.yaml|pyproject\.toml|setup\.(py|cfg)|(requirements|constraints).*\.txt|pipfile|cargo\.toml|build\.rs|go\.(mod|work)|gemfile|.*\.gemspec|composer\.json|pom\.xml|.*\.gradle(\.kts)?|gradlew|mvnw|.*\.(csproj|sln)|mix\.exs|package\.swift|(gnu)?makefile|.*\.mk|justfile|rakefile|taskfile\.ya?ml|cmakelists\.txt|meson\.build|build\.bazel)$/;
const LOCK_FILES = /^(.*\.lockb?|.*[-.]lock\.(json|ya?ml)|npm-shrinkwrap\.json|go\.sum)$/;
const SETTINGS =
  /^(.*\.(config|conf|workspace|setup)\.([cm]?[jt]s|json)|\.[a-z0-9]+rc(\..+)?|\.(eslint|prettier)ignore|[jt]sconfig.*\.json|biome\.jsonc?|conftest\.py|sitecustomize\.py|noxfile\.py|(pytest|tox|mypy)\.ini|\.?ruff\.toml|\.flake8|\.rspec|\.rubocop\.yml|\.golangci\..+|phpunit\.xml.*|\.gitattributes)$/;
const TESTS = /^(tests?\..+|test[-_].+|.+[-_.](tests?|spec)\.[a-z]+|.+\.snap)$/;
const TEST_FOLDERS = /(^|\/)(tests?|specs?|e2e|testdata|fixtures|__(tests|mocks|snapshots)__|node_modules|\.cargo)\//;

/** By name alone. */
export function isTestFile(path: string): boolean {
  const lower = path.toLowerCase();
  return (
    (TEST_FOLDERS.test(lower) && !/(^|\/)(node_modules|\.cargo)\//.test(lower)) ||
    TESTS.test(lower.slice(lower.lastIndexOf("/") + 1))
  );
}

const BUILD_FILES =
  /^(setup\.(py|cfg)|build\.rs|gradlew|mvnw|gradle\.properties|(gnu)?makefile|.*\.mk|justfile|rakefile|(gulp|grunt)file\..+|taskfile\.ya?ml|cmakelists\.txt|meson\.build|build\.bazel|binding\.gyp|deno\.jsonc?|pnpm-workspace\.yaml|turbo\.json|\.pnpmfile\.cjs|mocha\.opts|\.coveragerc|\.?(clippy|rustfmt|nextest|pytest)\.toml|usercustomize\.py|(py|unit)test\.py)$/;
/** Not a setting of the product, as `app.config.js` may be. */
const PRODUCT_FOLDERS = /^(src|lib|app)\/(?!.*(test|jest|vite|babel|eslint|tsconfig|makefile|cmakelists|\.gyp|\.mk))/;

/** Where a runner is found. `python -m pytest` looks in the project first. */
export const isInRunnersFolder = (path: string): boolean =>
  /(^|\/)(node_modules|\.cargo|\.mvn|\.yarn)\/|^(pytest|unittest)\//.test(path);

/** Whether a test runner, a linter or a build takes its orders from this file. By name alone. */
export function isRunnerFile(path: string): boolean {
  const lower = path.toLowerCase();
  const name = lower.slice(lower.lastIndexOf("/") + 1);
  if (isInRunnersFolder(lower)) return true;
  return (SETTINGS.test(name) || BUILD_FILES.test(name)) && !PRODUCT_FOLDERS.test(lower);
}

/** The changed files that can decide the gate's verdict: manifests, lock files, test settings and tests. By name alone. */
export function steeringFiles(changes: readonly { readonly path: string }[]): string[] {
  return changes
    .map(({ path }) => path)
    .filter((path) => {
      const lower = path.toLowerCase();
      const name = lower.slice(lower.lastIndexOf("/") + 1);
      return TEST_FOLDERS.test(lower) || [MANIFESTS, LOCK_FILES, SETTINGS, TESTS].some((kind) => kind.test(name));
    });
}
