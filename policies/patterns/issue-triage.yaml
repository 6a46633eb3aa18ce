# Labels each new issue, and comments on where in the code it lies.
version: 1
name: issue-triage
trigger:
  # Only issues from people with write access. For a public tracker: { on: issue, actors: anyone }.
  event: issue
  usdPerDay: 10
expect: report
outputs: [comment, label]
# Each must exist in the repository.
labels: [bug, enhancement, question, needs-info]
agent:
  preset: claude-code
  prompt: |
    Triage the issue in the event. Choose exactly one label. Write a comment of at most 1500 characters, with no links:
    for a bug or an enhancement, name the files that it concerns, in backticks; for needs-info, ask for what is missing;
    for a question, answer it from the code. Put only paths of this repository in backticks. Promise nothing.
gate:
  - test "$(wc -l < "$MAYFLY_LABELS_FILE")" -eq 1 || { echo "Choose exactly one label."; exit 1; }
  - |
    # Short and without links, which limits what an issue's text can make it post.
    test "$(wc -c < "$MAYFLY_REPORT_FILE")" -le 2000 || { echo "The comment is too long."; exit 1; }
    if grep -Ei '://|www\.' "$MAYFLY_REPORT_FILE"; then echo "The comment has a link."; exit 1; fi
  - |
    # A bug or an enhancement is placed in the code, and the files are real.
    if grep -Eqx 'bug|enhancement' "$MAYFLY_LABELS_FILE"; then
      grep -q '`[^`]*`' "$MAYFLY_REPORT_FILE" || { echo "Name a file."; exit 1; }
    fi
    grep -o '`[^`]*`' "$MAYFLY_REPORT_FILE" | tr -d '`' | while read -r cited; do
      test -e "./${cited%%:*}" || { echo "There is no $cited."; exit 1; }
    done
policy: strict
budget: { time: 10m, usd: 0.5, attempts: 2 }
