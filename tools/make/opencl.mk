# The two OpenCL programs that run outside the tool, and so link nothing but glibc.

OPENCL_PARTS := build/kprof-opencl-layout build/libkprof-opencl.so
SHIPPED += $(OPENCL_PARTS)
all: $(OPENCL_PARTS)

OUTSIDE_FLAGS = -std=gnu11 -D_GNU_SOURCE $(INCLUDES) -Iuser -fvisibility=hidden $(WARNINGS) \
	$(CPPFLAGS) $(CFLAGS) $(LDFLAGS)

# It runs as the target's user, whatever the umask of the build.
build/kprof-opencl-layout: $(wildcard user/helper/*.[ch] include/kprof/*.h) $(OLD_LIBC)
	@mkdir -p $(@D)
	@echo "  CC   $@"
	@$(CC) $(OUTSIDE_FLAGS) -rdynamic -o $@ $(filter %.c,$^) $(OLD_LIBC) \
		-Wl,--no-as-needed,--allow-shlib-undefined -l:libdl.so.2
	@chmod 755 $@

# Never unloaded, since it reports the last commands from an exit handler. It has no debug
# sections, which --inject would copy while it holds a thread.
build/libkprof-opencl.so: $(wildcard user/shim/opencl/*.[ch]) $(SHIM_COMMON) $(OLD_LIBC)
	@mkdir -p $(@D)
	@echo "  CC   $@"
	@$(CC) $(OUTSIDE_FLAGS) -DKP_SHIM_PROVIDER=kprof_opencl -flto=auto -fno-plt $(ARCH_SHIM_FLAGS) \
		-shared -fPIC -pthread -Wl,--strip-debug,-z,nodelete,-z,defs -o $@ $(filter %.c,$^) \
		$(OLD_LIBC)
