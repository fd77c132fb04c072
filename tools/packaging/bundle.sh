# shellcheck shell=bash
# Shared by make-deb and make-dist: puts this system's libraries into the tree installed at $prefix.

program=${prefix:?}/bin/kprof-bpf # the shims and the helper need only glibc
licences=$prefix/share/doc/kprof-bpf/libraries

copy_licence() {
    local package
    package=$(dpkg-query --search "*/$(basename "$(realpath "$1")")" | sed -n '1s/:.*//p')
    install -D -m 644 "/usr/share/doc/$package/copyright" "$licences/$package"
    dpkg-query --show --showformat='${source:Package} ${source:Version}\n' "$package" \
        >>"$licences/debian-sources"
}

bundle() {
    install -D -m 644 -t "$prefix/lib/kprof-bpf/libraries" "$1"
    copy_licence "$1"
}

# RPATH, unlike RUNPATH, also finds the libraries' own libraries.
finish_program() {
    strip --strip-debug "$program"
    patchelf --force-rpath --set-rpath "\$ORIGIN/../lib/kprof-bpf/libraries" "$program"
}
