# Read by every bash of the evaluator. PATH leads each program that is started by its name to evaluator-programs.pl.
# One that is started by its path, or from another PATH, gets a function of that name just before it would run.
[[ :$PATH: == *":$MAYFLY_EVALUATOR/bin:"* ]] || PATH=$MAYFLY_EVALUATOR/bin:$PATH
# A preset's agent starts outside the workspace, and its commands go back there.
[[ $PWD != "${MAYFLY_EMPTY_FOLDER-}" ]] || cd "$MAYFLY_WORKSPACE" || exit

mayfly_start() { "$MAYFLY_EVALUATOR/programs" "${mayfly_way:-run}" "$@"; }
command_not_found_handle() { mayfly_start "$@"; }

# Its variables have such names because the command is expanded among them.
mayfly_intercept() {
  local _whole=$1 _rest=$1 _word _name
  shift
  local _pattern='^((\$\([^()]*\)|[^ "'\''\\]|\\.|"(\$\([^()]*\)|[^"\\]|\\.)*"|'\''[^'\'']*'\'')+) *(.*)$'
  while [[ $_rest =~ $_pattern ]]; do
    _word=${BASH_REMATCH[1]} _rest=${BASH_REMATCH[4]}
    [[ $_word =~ ^[A-Za-z_][A-Za-z0-9_]*\+?= ]] || break
    _word=
  done
  [[ $_word =~ \$\(|\`|[\;\&\|\(\)\<\>] && ! $_word =~ ^\"?\$\((dirname|pwd|realpath|readlink|which|command|echo|ls|git\ rev-parse|npm\ (bin|root))[^\;\&\|]*\)[^\(]*$ ]] && return 0
  builtin eval "set -- $_word" || return 0
  _name=${1-}
  [[ $_name =~ ^[[:alnum:]_./@+-]+$ && $_name != "$MAYFLY_EVALUATOR"/* && $_name != as-@(agent|evaluator) ]] || return 0
  case $_name in exec | command) mayfly_wrap_builtin "$_name"; return 0 ;; esac
  # Where PATH is as it was given, it does the work.
  [[ $_name != */* && -z ${mayfly_way-} && $PATH == "$MAYFLY_EVALUATOR/bin" && $_whole != *PATH=* ]] && return 0
  [[ $(builtin type -t -- "$_name") == @(builtin|keyword|function) ]] || builtin eval "function $_name { mayfly_start $_name \"\$@\"; }"
}

# Only for the coming command, and only where that starts a program: a bare exec must keep its redirections.
mayfly_wrap_builtin() {
  builtin unset -f "$1"
  [[ $_rest == [!0-9\<\>\{\&-]* ]] || return 0
  if [[ $1 == exec ]]; then
    exec() { builtin exec "$MAYFLY_EVALUATOR/programs" "${mayfly_way:-run}" "$@"; }
  else
    command() { if [[ $(builtin type -t -- "$1") == builtin ]]; then builtin "$@"; else mayfly_start "$@"; fi; }
  fi
}

set -T
trap '{ mayfly_match=("${BASH_REMATCH[@]}"); mayfly_intercept "$BASH_COMMAND" "$@"; BASH_REMATCH=("${mayfly_match[@]}"); } 2>/dev/null' DEBUG
