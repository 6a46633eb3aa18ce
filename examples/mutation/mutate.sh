#!/bin/sh
# Fails unless the tests notice every small change that Stryker makes to the source files that this run changed.
set -eu
changed=$(git diff --name-only --diff-filter=d "$MAYFLY_BASE" HEAD -- src)
[ -n "$changed" ] || { echo "No source file changed."; exit 1; }
# Stryker reads each name as a glob, and obeys comments in the source. Either could hide code from it.
if echo "$changed" | grep -v '^src/[A-Za-z0-9_/-]*\.js$'; then echo "Use plain names that end in .js."; exit 1; fi
if grep -il 'stryker *disable' $changed; then echo "Do not turn mutants off."; exit 1; fi
exec node_modules/.bin/stryker run --mutate "$(echo "$changed" | paste -sd,)"
