# Mends a failed CI run, with the tests and the build's settings as they stand.
version: 1
name: ci-sweeper
trigger:
  # On a pull request of Mayfly's own it adds commits, and the diff is that of the whole branch.
  event: { on: ci_failed, branches: [main, master, "mayfly/**"] }
  rounds: 3
  usdPerDay: 15
  openPullRequests: 1
agent:
  preset: claude-code
  prompt: |
    CI failed on the branch that is checked out, and the event says where. Under $MAYFLY_FORGE_REPO_API, the route in the
    event's ci.jobs lists the jobs, and a job's log is at actions/jobs/ID/logs, or on GitLab at jobs/ID/trace (send
    "Authorization: Bearer $FORGE_TOKEN"). Reproduce the failure, find its cause, and make the smallest change that
    mends it. If the cause lies outside the code, change nothing, and note it in your memory.
secrets: [FORGE_TOKEN]
gate:
  - PROJECT_GATE
# A failure that the gate cannot reproduce, such as a flaky one, ends the run before the agent costs anything.
prove: fails-on-base
files:
  protect: ["**/{package.json,Makefile,pyproject.toml,setup.cfg,Cargo.toml,pom.xml}"]
policy: [strict, keep-tests]
budget: { time: 30m, usd: 3, attempts: 2, diffLines: 1000, diffFiles: 40 }
publish: { pullRequest: true }
