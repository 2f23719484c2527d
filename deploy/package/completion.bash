# shellcheck shell=bash
# Completion for carpool and carpoold. Flags and commands are read from the program's --help.

_carpool_complete() {
    local program=${1/#\~/$HOME} word=$2 previous=$3 help flags commands typed
    help=$("$program" --help 2>/dev/null) || return
    COMPREPLY=()
    if [[ $word == -* ]]; then
        flags=$(grep -oE -e '--[a-z][a-z-]*' <<<"$help" | sort -u)
        mapfile -t COMPREPLY < <(compgen -W "$flags" -- "$word")
        return
    fi
    # A flag's value is left to the shell, which offers files.
    [[ $previous == --* && $help == *"$previous "[A-Z]* ]] && return
    commands=$(sed -En '/^  carpool/!s/^  ([a-z]+) .*/\1/p' <<<"$help" | sort -u)
    for typed in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        grep -qxF -e "$typed" <<<"$commands" && return
    done
    mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$word")
}

complete -o default -F _carpool_complete carpool carpoold
