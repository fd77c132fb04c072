# shellcheck shell=bash
# Shared by fetch-conda and fetch-npm, which keep what they install outside the checkout.

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# cached INSTALLER NAME SPEC...: prints the folder that `INSTALLER FOLDER SPEC...` has filled.
cached() {
    local installer=$1 name=${2:-} cache prefix
    [[ $# -ge 3 && $name =~ ^[A-Za-z0-9][A-Za-z0-9._-]*$ ]] || die "usage: $0 NAME SPEC..."
    shift 2
    cache=${XDG_CACHE_HOME:-$HOME/.cache}/kprof-bpf
    prefix=$cache/$name
    mkdir -p "$cache"
    exec {lock}>"$prefix.lock"
    flock "$lock"
    # The stamp is written last, so an interrupted install starts over.
    if [[ $(cat "$prefix/.specs" 2>/dev/null) != "$*" ]]; then
        rm -rf "$prefix"
        "$installer" "$prefix" "$@" >&2 </dev/null || die "could not install $*"
        echo "$*" >"$prefix/.specs"
    fi
    echo "$prefix"
}
