# `make install`, and the two packages that are made from what it installs.

PREFIX ?= /usr/local
PACKAGING := tools/packaging
PROGRAM := build/kprof-bpf
DEST = $(DESTDIR)$(PREFIX)
DEB := build/kprof-bpf_$(VERSION)_amd64.deb
DIST := build/kprof-bpf-$(VERSION)-linux-$(shell uname -m).tar.gz
UNIT = sed $(PACKAGING)/kprof-bpf.service.in -e 's|@BINDIR@|$(or $(PREFIX),/opt/kprof-bpf)/bin|'
STAGE = rm -rf $(1) && $(MAKE) --no-print-directory -s install DESTDIR=$(1) PREFIX=$(2)

.PHONY: install uninstall deb dist

build/kprof-bpf.1: $(PACKAGING)/kprof-bpf.1.in $(PACKAGING)/manpage build/kprof-bpf
	@$(PACKAGING)/manpage build/kprof-bpf $< > $@

install: all build/kprof-bpf.1
	install -D $(PROGRAM) "$(DEST)/bin/kprof-bpf"
	install -D -t "$(DEST)/lib/kprof-bpf" $(SHIPPED)
	install -D -m 644 -t "$(DEST)/include" include/kprof.h
	install -D -m 644 -t "$(DEST)/share/man/man1" build/kprof-bpf.1
	install -D -m 644 $(PACKAGING)/completion.bash \
		"$(DEST)/share/bash-completion/completions/kprof-bpf"
	$(UNIT) | install -D -m 644 /dev/stdin "$(DEST)/lib/systemd/system/kprof-bpf.service"
	$(UNIT) -e 's/=CAP_BPF /&CAP_SYS_ADMIN CAP_SYS_CHROOT /' | \
		install -m 644 /dev/stdin "$(DEST)/lib/systemd/system/kprof-bpf-admin.service"
	find LICENSE $(wildcard *.md) docs -type f -exec install -D -m 644 {} \
		"$(DEST)/share/doc/kprof-bpf/{}" \;

uninstall:
	cd "$(DEST)" && rm -rf bin/kprof-bpf lib/kprof-bpf include/kprof.h share/doc/kprof-bpf \
		share/man/man1/kprof-bpf.1 share/bash-completion/completions/kprof-bpf \
		lib/systemd/system/kprof-bpf.service lib/systemd/system/kprof-bpf-admin.service

deb: all build/kprof-bpf.1
	@+$(call STAGE,build/deb,/usr)
	@$(PACKAGING)/make-deb build/deb $(VERSION) $(DEB)

dist: all build/kprof-bpf.1 $(PORTABLE)
	@+$(call STAGE,build/dist/kprof-bpf-$(VERSION),) PROGRAM=$(PORTABLE)
	@$(PACKAGING)/make-dist build/dist/kprof-bpf-$(VERSION) $(DIST) $(STATIC_LIBEVENT)
