/* What this kernel, our privileges and a target's sandbox allow. */
#pragma once

#include "base/error.h"

#include <sys/resource.h>
#include <sys/types.h>

/* libbpf 1.1 and its headers do not know this attach type. */
#define ATTACH_UPROBE_MULTI 48
#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

bool has_capability(int capability);

/* Each fails with the cause and its fix. */
bool check_privileges(GError **error);
bool check_btf(GError **error);
bool check_lockdown(GError **error);
bool check_descriptors(GError **error);

/* Each perf event, sampled thread and mapped file takes a descriptor. Returns the old limit. */
struct rlimit raise_file_limit(void);

/* Why the kernel refuses a process that has the capabilities for a call, and the fix. */
const char *confinement_advice(void);

/* The same for a perf event that samples. */
char *sampling_advice(void);

/* Whether one link can hold many probes and confine them to a whole process. */
bool has_uprobe_multi(void);

/* Whether a probe's program may write the registers, and so carry out the probed instruction. */
bool allows_register_writes(void);

/* Whether we may load fexit programs. */
bool allows_fexit(void);

/* As provider_host.read_restrictions. */
bool restrictions_read(pid_t tid, GPtrArray *filters, bool *is_landlocked, GError **error);
