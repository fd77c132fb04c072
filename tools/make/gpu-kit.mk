# `make gpu-kit` packs the tool and the checks in tests/gpu for a machine that has a GPU.
# `make test-gpu` runs them on this one.

GPU_KIT := build/kprof-bpf-gpu-kit.tar.gz
GPU_KIT_ROOT := build/gpu-kit/kprof-bpf-gpu-kit
GPU_KIT_CUDA = $(if $(HAS_CUPTI),$(CUDA_HOME),$(shell tools/fetch-cuda))
GPU_KIT_CC = $(CC) -std=gnu11 -D_GNU_SOURCE -Itests/fixtures $(WARNINGS) $(CFLAGS)

.PHONY: gpu-kit test-gpu

gpu-kit: all build/kprof-bpf.1 $(PORTABLE)
	@+$(call STAGE,$(GPU_KIT_ROOT),) PROGRAM=$(PORTABLE)
	@+$(MAKE) --no-print-directory -s CUDA_HOME=$(GPU_KIT_CUDA) \
		CUPTI_SHIM=$(GPU_KIT_ROOT)/lib/kprof-bpf/libkprof-cupti.so \
		$(GPU_KIT_ROOT)/lib/kprof-bpf/libkprof-cupti.so
	@mkdir $(GPU_KIT_ROOT)/checks
	@$(GPU_KIT_CC) -idirafter $(GPU_KIT_CUDA)/include -o $(GPU_KIT_ROOT)/checks/driver_loop \
		tests/gpu/driver_loop.c
	@$(GPU_KIT_CC) -o $(GPU_KIT_ROOT)/checks/opencl_loop tests/gpu/opencl_loop.c -lOpenCL
	@tools/packaging/make-gpu-kit $(GPU_KIT_ROOT) $(GPU_KIT) $(STATIC_LIBEVENT)

test-gpu: gpu-kit
	PATH="$$PATH:$(CUDA_HOME)/bin" $(GPU_KIT_ROOT)/run -o build/gpu-kit-results.json

tidy/tests/gpu/driver_loop.c: TIDY_FLAGS += -isystem $(shell tools/fetch-cuda)/include
