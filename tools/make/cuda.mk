# The CUPTI shim, built where the headers of CUDA 12 or later are found under CUDA_HOME.

CUDA_HOME ?= $(firstword $(wildcard /usr/local/cuda /opt/cuda) /usr)
CUPTI_SHIM ?= build/libkprof-cupti.so

CUPTI_HOME := $(firstword $(wildcard $(CUDA_HOME)/extras/CUPTI) $(CUDA_HOME))
CUDA_INCLUDES := $(addprefix -isystem ,$(filter-out /usr/include, \
	$(sort $(CUPTI_HOME)/include $(CUDA_HOME)/include)))
HAS_CUPTI := $(and $(wildcard $(CUDA_HOME)/include/nvtx3/nvToolsExt.h), \
	$(shell grep -ls CUpti_ActivityKernel9 $(CUPTI_HOME)/include/cupti_activity*.h))

ifneq ($(HAS_CUPTI),)
all: $(CUPTI_SHIM)
SHIPPED += $(CUPTI_SHIM)
endif

# It is never unloaded, since it has a thread. The run path is where it looks for libcupti.
# The tool's table of functions brings the tool's headers, but none of its libraries.
$(CUPTI_SHIM): $(wildcard user/shim/cupti/*.[ch] user/gpu/cuda/functions.[ch]) $(SHIM_COMMON) \
		user/gpu/api.h $(OLD_LIBC)
	@mkdir -p $(@D)
	@echo "  CC   $@"
	@$(CC) $(USER_FLAGS) $(CUDA_INCLUDES) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) \
		-DKP_SHIM_PROVIDER=kprof_cuda -flto=auto -fno-plt -shared -fPIC -fvisibility=hidden -pthread \
		-Wl,--strip-debug,-z,nodelete,-z,defs,--enable-new-dtags \
		-Wl,-rpath,$(firstword $(wildcard $(CUPTI_HOME)/lib64) $(CUPTI_HOME)/lib) \
		-o $@ $(filter %.c,$^) $(OLD_LIBC)

tidy/user/shim/cupti/% tidy/tests/fixtures/cuda/%: \
	TIDY_FLAGS += -isystem $(shell tools/fetch-cuda)/include
