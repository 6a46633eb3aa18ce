# Each working day, a report of what needs a person. It changes nothing and posts nothing.
version: 1
name: daily-triage
trigger:
  schedule: "0 7 * * 1-5"
  timezone: UTC
  usdPerDay: 2
expect: report
agent:
  preset: claude-code
  prompt: |
    Triage this repository for the day. Read the open issues and the recent CI runs under $MAYFLY_FORGE_REPO_API (send
    "Authorization: Bearer $FORGE_TOKEN"), and the recent commits. Report only what is new since your memory, most urgent
    first, as at most ten lines that start with "- ". Each line names its evidence: an issue as #12, or a commit or a
    file in backticks. Put nothing else in backticks. If nothing is new, write no report.
secrets: [FORGE_TOKEN]
gate:
  - |
    # One to ten findings, and each names its evidence.
    test "$(grep -c '^- ' "$MAYFLY_REPORT_FILE")" -ge 1
    test "$(grep -c '^- ' "$MAYFLY_REPORT_FILE")" -le 10
    if grep '^- ' "$MAYFLY_REPORT_FILE" | grep -Ev '#[0-9]+|`[^`]+`'; then echo "These name no evidence."; exit 1; fi
  - |
    # The commits and files that it names are real.
    grep -o '`[^`]*`' "$MAYFLY_REPORT_FILE" | tr -d '`' | while read -r cited; do
      test -e "./${cited%%:*}" || git cat-file -e --end-of-options "$cited^{commit}" || { echo "There is no $cited."; exit 1; }
    done
policy: strict
budget: { time: 15m, usd: 2, attempts: 2 }
