# Goes before the evaluator's command, which must not see these arguments. Usage: TOOLS_FOLDER [WAY START_FOLDER]
export MAYFLY_EVALUATOR="$1" MAYFLY_PATH="$PATH" BASH_ENV="$1/shell"
"$MAYFLY_EVALUATOR/programs" link || exit
PATH=$MAYFLY_EVALUATOR/bin
# shellcheck disable=SC2034 # evaluator.bash reads it.
[ $# -lt 2 ] || mayfly_way=$2
[ $# -lt 3 ] || export MAYFLY_EMPTY_FOLDER="$3" MAYFLY_WORKSPACE="$PWD"
set --
# shellcheck source=/dev/null
. "$BASH_ENV"
[ -z "${MAYFLY_EMPTY_FOLDER-}" ] || cd "$MAYFLY_EMPTY_FOLDER" || exit
