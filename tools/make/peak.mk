# `make check-peak` sets `peak` beside clpeak. It needs an idle machine, so `make test` leaves it out.

GENERATED += build/generated/peak/kernels.cl.inc

.PHONY: check-peak
check-peak: all
	@tools/check-peak build/kprof-bpf
