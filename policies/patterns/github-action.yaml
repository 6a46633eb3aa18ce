# A loop with no server and no memory: .github/workflows/mayfly.yml runs it, and the repository is its only state.
version: 1
name: github-action
agent:
  preset: claude-code
  prompt: |
    Pick one TODO or FIXME comment that is small and clear. Do what it asks, add a test that fails without your change,
    and remove the comment. If there is none, change nothing.
gate:
  - |
    # No comment to do is added.
    count() { git grep -hwE 'TODO|FIXME' "$1" | wc -l; }
    test "$(count HEAD)" -le "$(count "$MAYFLY_BASE")" || { echo "There are more comments to do than before."; exit 1; }
  - PROJECT_GATE
# Removing a comment and doing nothing else does not pass.
prove: fails-without-fix
policy: strict
budget: { time: 30m, usd: 3, attempts: 2, diffLines: 200, diffFiles: 10 }
publish: { squash: true }
