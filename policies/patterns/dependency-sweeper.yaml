# Each week, brings dependencies up to date. It can change manifests and lock files, and nothing else.
version: 1
name: dependency-sweeper
trigger:
  schedule: "0 5 * * 1"
  timezone: UTC
  openPullRequests: 1
agent:
  preset: claude-code
  prompt: |
    Update this project's dependencies to their newest minor and patch releases, with its own package manager. Add no
    dependency and remove none. Run the tests. Take back any update that breaks them, and note it in your memory so
    that the next turn leaves it alone.
network:
  allow:
    - PROJECT_PACKAGES
files:
  hide: ["**/.env", "**/*.{pem,key}"]
  write:
    - "**/{package.json,package-lock.json,go.mod,go.sum,Cargo.toml,Cargo.lock,pom.xml,pyproject.toml,uv.lock}"
    - "**/requirements*.txt"
gate:
  - |
    # In a manifest only versions change: no script, no new package, no other source.
    shape() { git show "$1:$2" | sed -E 's/[0-9]+(\.[0-9]+)+/N/g'; }
    git -c core.quotePath=off diff --name-only "$MAYFLY_BASE" | grep -Ev '(\.lock|-lock\.json|go\.sum)$' | while read -r file; do
      diff <(shape "$MAYFLY_BASE" "$file") <(shape HEAD "$file") || { echo "$file changed in more than its versions."; exit 1; }
    done
  - |
    # A lock file names no host that it did not name before.
    hosts() { git grep -hoE '(resolved|source|registry|url)"? ?[:=] ?"[a-z+]+://[^/"]+' "$1" -- '*.lock' '*-lock.json' | sed 's|.*://||' | sort -u; }
    if comm -13 <(hosts "$MAYFLY_BASE") <(hosts HEAD) | grep .; then echo "These hosts are new."; exit 1; fi
  - PROJECT_GATE
budget: { time: 30m, usd: 3, attempts: 2, diffFiles: 20 }
publish: { pullRequest: true, squash: true }
