# For what runs on other machines than the one that builds it.

# The shims and the helper run in a target's container, which may have glibc 2.28.
OLD_LIBC := build/old-glibc/libc.so.6

$(OLD_LIBC): tools/old-libc
	@mkdir -p $(@D)
	@$< 28 $@ $(CC)

# The archive's program. Debian's shared libevent needs glibc 2.36, so it is linked in.
PORTABLE := build/old-glibc/kprof-bpf
STATIC_LIBEVENT = $(shell $(CC) -print-file-name=libevent.a)

$(PORTABLE): build/obj/user/main.o build/obj/tools/packaging/glibc_2_36.o build/obj/libkprof.a
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS:-levent=$(STATIC_LIBEVENT))
