# Answers a review that asks for changes, with new commits on Mayfly's own pull request, or a pull request on top of anyone else's.
version: 1
name: pr-babysitter
trigger:
  # A fork's pull request, or a closed one, has no branch to build on, and so matches no glob.
  event: { on: review, actions: [changes_requested], branches: ["**"] }
  usdPerDay: 15
  rounds: 5
outputs: [comment]
agent:
  preset: claude-code
  prompt: |
    The branch that was reviewed is checked out, and the review is in the event's comment and lineComments. Make the
    changes that it asks for, and no others. Remove no test. In the report, answer the review point by point, and name
    each file that you changed.
gate:
  - |
    # The answer accounts for every changed file.
    git -c core.quotePath=off diff --name-only "$MAYFLY_START" | while read -r changed; do
      grep -qF -- "$changed" "$MAYFLY_REPORT_FILE" || { echo "The answer does not mention $changed."; exit 1; }
    done
  - PROJECT_GATE
policy: strict
# On Mayfly's own pull request the diff is that of the whole branch.
budget: { time: 30m, usd: 3, attempts: 2, diffLines: 1000, diffFiles: 40 }
publish: { pullRequest: true }
