export const SHELLS = ["bash", "zsh", "fish"] as const;
export type Shell = (typeof SHELLS)[number];

/** In place of candidates: let the shell complete a file's name. */
export const FILES = ":files";

/** Each only hands the words back to the command, so a saved one stays right after an upgrade. */
export const SCRIPTS: Record<Shell, string> = {
  bash: `_mayfly() {
  local word
  COMPREPLY=()
  while IFS=$'\\t' read -r word _; do
    if [[ $word == ${FILES} ]]; then compopt -o default; else COMPREPLY+=("$word"); fi
  done < <(mayfly completion bash -- "\${COMP_WORDS[@]:0:COMP_CWORD+1}" 2>/dev/null)
}
complete -F _mayfly mayfly
`,
  zsh: `#compdef mayfly
_mayfly() {
  local -a found
  found=(\${(f)"$(mayfly completion zsh -- "\${(@)words[1,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
  if [[ $found == ${FILES} ]]; then
    compset -P '--*='
    _files
  else
    found=("\${(@)found/$'\\t'/:}")
    _describe -V mayfly found
  fi
}
if [[ $funcstack[1] == _mayfly ]]; then _mayfly "$@"; else compdef _mayfly mayfly; fi
`,
  fish: `function __mayfly_complete
    set -l current (commandline --current-token --cut-at-cursor)
    set -l found (mayfly completion fish -- (commandline --current-process --tokenize --cut-at-cursor) "$current" 2>/dev/null)
    if test "$found" = ${FILES}
        set -l flag (string match --regex -- '^--[^=]+=' "$current")
        printf '%s\\n' "$flag"(__fish_complete_path (string replace --regex -- '^--[^=]+=' '' "$current"))
    else
        string join \\n -- $found
    end
end
complete --command mayfly --no-files --keep-order --arguments '(__mayfly_complete)'
`,
};
