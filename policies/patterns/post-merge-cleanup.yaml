# After a merge, removes what it left behind: dead code, debugging output and stale comments.
version: 1
name: post-merge-cleanup
trigger:
  event: { on: merge, branches: [main, master] }
  usdPerDay: 10
  openPullRequests: 2
agent:
  preset: claude-code
  prompt: |
    A pull request was just merged: see `git diff HEAD^ HEAD`. In the files that it touched, and only there, remove dead
    code, debugging output and comments that are no longer true. Change no behaviour. If all is tidy, change nothing.
gate:
  - |
    # Only files that the newest commit touched.
    files() { git diff --name-only "$1" "$2" | sort; }
    if comm -13 <(files "$MAYFLY_BASE^" "$MAYFLY_BASE") <(files "$MAYFLY_BASE" HEAD) | grep .; then
      echo "The merge did not touch these."; exit 1
    fi
  - git diff --numstat "$MAYFLY_BASE" | awk '{ net += $1 - $2 } END { exit net >= 0 }' || { echo "Nothing got shorter."; exit 1; }
  - PROJECT_GATE
policy: [strict, keep-tests]
budget: { time: 20m, usd: 2, diffLines: 150, diffFiles: 10 }
publish: { pullRequest: true, squash: true }
