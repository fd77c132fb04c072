# `make test-kernels`: the tests that depend on the kernel, on Debian's own under QEMU.

KERNELS ?= 6.1 6.12 7.3
MAPPING_TESTS := tests/live/test_mappings.py tests/live/test_reclaiming.py
PROCESS_TESTS := tests/live/test_deployments.py tests/live/test_inject_thread.py \
	tests/live/test_overload.py::test_a_stopped_reader_loses_detail_but_no_counts \
	tests/live/test_overload.py::test_nothing_stays_behind_after_sigkill
GUEST_TESTS ?= tests/live/test_hazards.py tests/live/guest $(MAPPING_TESTS) $(PROCESS_TESTS)

# Online and possible. Eight online are enough to break an LRU map of 1,024 entries.
MANY_CPUS := 8,256

.PHONY: test-kernels test-kernels-brief test-servers test-servers-brief

# For CI's time limit: it leaves out what a recent host kernel has just run in much the same way.
test-kernels-brief: OMITTED := $(PROCESS_TESTS:%=6.12=%) $(PROCESS_TESTS:%=7.3=%) \
	$(MAPPING_TESTS:%=7.3=%)
test-kernels-brief: test-kernels

test-kernels: all
	tools/guest.py $(KERNELS) $(OMITTED:%=--omit %) --tests -k 'not extra' $(GUEST_TESTS)
	$(if $(filter 6.1,$(KERNELS)),tools/guest.py 6.1 --cpus $(MANY_CPUS) --tests tests/live/guest/many_cpus.py)

# `make test-servers`: the .deb on each Debian release, under its systemd and on its kernel.

SERVER_TESTS := tests/live/guest/server.py

build/debian/%: deb
	$(AS_ROOT) tools/debian-system $* $(DEB) $@

test-servers: build/debian/bookworm build/debian/trixie
	$(AS_ROOT) tools/guest.py 6.1 --system build/debian/bookworm --tests $(SERVER_TESTS)
	$(AS_ROOT) tools/guest.py 6.12 --system build/debian/trixie --tests $(SERVER_TESTS)

# For CI's time limit: one system, on a kernel with uprobe_multi and one without.
test-servers-brief: build/debian/trixie
	$(AS_ROOT) tools/guest.py 6.1 6.12 --system $< --tests -k 'not extra' $(SERVER_TESTS)
