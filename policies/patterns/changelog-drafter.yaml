# Each week, drafts the changelog's entries for the commits that it lacks.
version: 1
name: changelog-drafter
trigger:
  schedule: "0 15 * * 5"
  timezone: UTC
  openPullRequests: 1
repo: { depth: 500 }
agent:
  preset: claude-code
  prompt: |
    Add to CHANGELOG.md, under "## Unreleased", one line for each change that a user would notice among the commits made
    since that file last changed. Each line starts with "- " and ends with its commit's short id in brackets, such as
    (1a2b3c4). Change no line that is there. If nothing is worth a line, change nothing.
files:
  write: [CHANGELOG.md]
gate:
  - git diff --numstat "$MAYFLY_BASE" | grep -Pq '^\d+\t0\t' || { echo "Lines were removed."; exit 1; }
  - |
    # Each new line is a heading, or an entry for a commit that is real and newer than the changelog.
    last=$(git log -1 --format=%H "$MAYFLY_BASE" -- CHANGELOG.md)
    git rev-list "$MAYFLY_BASE" ${last:+"^$last"} > /tmp/commits
    git diff -U0 "$MAYFLY_BASE" | sed -n '/^@@/,$ s/^+//p' | grep -Ev '^(#.*)?$' > /tmp/entries
    while read -r entry; do
      [[ $entry =~ ^-\ .*\(([0-9a-f]{7,40})\)$ ]] && grep -q "^${BASH_REMATCH[1]}" /tmp/commits ||
        { echo "This names no new commit: $entry"; exit 1; }
    done < /tmp/entries
policy: strict
budget: { time: 10m, usd: 1, attempts: 2, diffLines: 100 }
publish: { pullRequest: true, squash: true }
