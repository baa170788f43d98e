# shellcheck shell=bash
# Completion for perch. Commands and options come from its own help, so they cannot go stale.
_perch() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} choices
    if [ "$COMP_CWORD" = 1 ]; then
        choices="--help --version $("$1" --help | sed -n 's/^  perch \([a-z]*\) .*/\1/p')"
    elif [ "$previous" = -p ] || [ "$previous" = --pid ]; then
        choices=$(cd /proc && echo [0-9]*)
    elif [ "$previous" = --engine ]; then
        choices="perf timer"
        [ "${COMP_WORDS[1]}" != wall ] || choices="perf ptrace timer"
    elif [[ $word = -* ]]; then
        choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n 's/^  .\{4\}\(--[a-z-]*\).*/\1/p')
    else
        return
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _perch perch
