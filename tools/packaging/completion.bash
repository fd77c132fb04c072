# shellcheck shell=bash
# Bash completion for kprof-bpf. Commands and options are read from the program's own --help.

_kprof_bpf_words() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$1" -- "$current")
}

_kprof_bpf_files() {
    compopt -o filenames 2>/dev/null
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "$current")
}

_kprof_bpf_pids() {
    local listed=${current%"${current##*,}"} folder
    for folder in /proc/[0-9]*; do
        [[ $listed${folder#/proc/} == "$current"* ]] && COMPREPLY+=("$listed${folder#/proc/}")
    done
}

# A process chooses its own name, so that must never be expanded, as compgen -W would.
_kprof_bpf_names() {
    local folder name
    for folder in /proc/[0-9]*; do
        read -r name 2>/dev/null <"$folder/comm" && [[ $name == "$current"* ]] &&
            printf -v name %q "$name" && COMPREPLY+=("$name")
    done
}

# Fails if the option takes no value.
_kprof_bpf_value() {
    case $1 in
    --format)
        if [[ $command == diff ]]; then
            _kprof_bpf_words 'text json html svg'
        elif [[ $command == peak ]]; then
            _kprof_bpf_words 'text json'
        else
            _kprof_bpf_words 'text json chrome-trace flamegraph html svg pprof csv'
        fi
        ;;
    --weight) _kprof_bpf_words 'time calls bytes cpu wait wall' ;;
    --by) _kprof_bpf_words 'process thread device shape tag caller operator' ;;
    --returns) _kprof_bpf_words 'safe fast' ;;
    --fail-on) _kprof_bpf_words 'median best p99 bandwidth total count cpu wait' ;;
    -p | --pid) _kprof_bpf_pids ;;
    -n | --comm) _kprof_bpf_names ;;
    -o | --output | --symbols | --old | --new) _kprof_bpf_files -f ;;
    --cgroup) current=${current:-/sys/fs/cgroup/} _kprof_bpf_files -d ;;
    -*) grep -q -F -e " $1=" <<<"$help" || grep -q -e "^  ${1:0:3}, --[a-z-]*=" <<<"$help" ;;
    *) return 1 ;;
    esac
}

_kprof_bpf() {
    local program=${COMP_WORDS[0]/#\~\//$HOME/} current=${COMP_WORDS[COMP_CWORD]}
    local previous=${COMP_WORDS[COMP_CWORD - 1]} command=record commands help i
    COMPREPLY=()

    for ((i = 1; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        ((i + 1 == COMP_CWORD)) && _kprof_bpf_files -c
        ((${#COMPREPLY[@]})) || _kprof_bpf_files -f
        return 0
    done
    # Bash makes three words of --option=value.
    if [[ $current == = ]]; then
        current=
    elif [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    fi

    commands=$("$program" --help 2>/dev/null |
        sed -n '/^Commands:/,/^$/s/^  *\([a-z][a-z]*\)  .*/\1/p')
    if ((COMP_CWORD == 1)) && [[ $current != -* ]]; then
        _kprof_bpf_words "$commands"
        return 0
    fi
    grep -q -x -F -e "${COMP_WORDS[1]}" <<<"$commands" && command=${COMP_WORDS[1]}
    help=$("$program" "$command" --help 2>/dev/null | grep -E '^(  -|      --)')

    _kprof_bpf_value "$previous" && return 0
    case $current:$command in
    [^-]*:report | [^-]*:diff | :report | :diff) _kprof_bpf_files -o plusdirs -f -X '!*.kprof' ;;
    [^-]*:list | :list) _kprof_bpf_files -f ;;
    *) _kprof_bpf_words "$(sed -n -E 's/^ +(-., )?(--[a-z-]+).*/\2/p' <<<"$help")" ;;
    esac
    return 0
}

complete -F _kprof_bpf kprof-bpf
