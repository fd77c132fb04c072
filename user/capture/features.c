#include "capture/features.h"

#include "capture/links.h"
#include "kprof/probes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* To load the programs and follow one process. Probes that are perf events take one more each. */
#define DESCRIPTORS_NEEDED 100
/* The kernel gives the first user namespace this inode. */
#define FIRST_USER_NAMESPACE 0xEFFFFFFDU
/* Mainline's highest. Debian and Ubuntu add levels at which CAP_PERFMON is not enough. */
#define PARANOIA_FOR_PERFMON 2

bool has_capability(int capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    syscall(SYS_capget, &header, sets);
    return sets[capability / 32].effective >> (capability % 32) & 1;
}

bool check_privileges(GError **error)
{
    if (has_capability(CAP_SYS_ADMIN) || (has_capability(CAP_BPF) && has_capability(CAP_PERFMON)))
        return true;
    return fail(error, "no permission to trace; run it with sudo");
}

bool check_btf(GError **error)
{
    if (access(KERNEL_BTF, R_OK) == 0)
        return true;
    return fail(error, "the kernel's BTF is missing from /sys/kernel/btf; mount /sys, or boot a "
                       "kernel built with CONFIG_DEBUG_INFO_BTF");
}

static bool loads(const struct bpf_insn *code, size_t length, struct bpf_prog_load_opts *options)
{
    int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, KP_BPF_LICENSE, code, length, options);

    if (program >= 0)
        close(program);
    return program >= 0;
}

static bool allows_reader(enum bpf_func_id reader)
{
    const struct bpf_insn call[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_10},
        {.code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_1, .imm = -8}, /* onto the stack */
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_2, .imm = 8},  /* 8 bytes */
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_3},            /* from address 0 */
        {.code = BPF_JMP | BPF_CALL, .imm = reader},
        {.code = BPF_JMP | BPF_EXIT},
    };

    return loads(call, G_N_ELEMENTS(call), NULL);
}

/* By its effect, since a container does not see /sys/kernel/security/lockdown. */
bool check_lockdown(GError **error)
{
    if (allows_reader(BPF_FUNC_probe_read_kernel) || !allows_reader(BPF_FUNC_probe_read_user))
        return true;
    return fail(error,
                "the kernel is locked down for confidentiality, so BPF may not read it; boot "
                "with lockdown=integrity, which allows tracing");
}

/* Beforehand, since libbpf takes a shortage for features that the kernel lacks. */
bool check_descriptors(GError **error)
{
    int free_count = 0;

    for (int fd = getdtablesize() - 1; fd >= 0 && free_count < DESCRIPTORS_NEEDED; fd--)
        free_count += fcntl(fd, F_GETFD) < 0;
    if (free_count == DESCRIPTORS_NEEDED)
        return true;
    return fail(error,
                "too few file descriptors: %d are free, and tracing needs at least %d; "
                "raise `ulimit -n`, or a service's LimitNOFILE",
                free_count, DESCRIPTORS_NEEDED);
}

struct rlimit raise_file_limit(void)
{
    struct rlimit before = {0};

    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){before.rlim_max, before.rlim_max});
    return before;
}

const char *confinement_advice(void)
{
    struct stat users;

    if (stat("/proc/self/ns/user", &users) == 0 && users.st_ino != FIRST_USER_NAMESPACE)
        return "capabilities in a user namespace do not count for that, so run it outside, with "
               "sudo";
    if (prctl(PR_GET_SECCOMP) > 0)
        return "the tool is under a seccomp filter, so run it under none, or in a container grant "
               "CAP_SYS_ADMIN";
    return "a security module may forbid it, so see the audit log of SELinux or AppArmor";
}

char *sampling_advice(void)
{
    g_autofree char *level = NULL;

    if (has_capability(CAP_SYS_ADMIN) ||
        !g_file_get_contents("/proc/sys/kernel/perf_event_paranoid", &level, NULL, NULL) ||
        strtol(level, NULL, 10) <= PARANOIA_FOR_PERFMON)
        return g_strdup(confinement_advice());
    return g_strdup_printf("kernel.perf_event_paranoid is %s, at which CAP_PERFMON is not enough; "
                           "set that sysctl to %d, or grant CAP_SYS_ADMIN",
                           g_strchomp(level), PARANOIA_FOR_PERFMON);
}

static const struct bpf_insn nothing[] = {
    {.code = BPF_ALU64 | BPF_MOV}, /* r0 = 0 */
    {.code = BPF_JMP | BPF_EXIT},
};

bool has_uprobe_multi(void)
{
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = ATTACH_UPROBE_MULTI);
    const struct link_site site = {0};
    int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, KP_BPF_LICENSE, nothing,
                                G_N_ELEMENTS(nothing), &options);

    if (program < 0)
        return false;
    /*
     * A kernel that knows the link refuses a folder as a bad file. The first ones confined it to a
     * single thread; the change that mended this also began to refuse a negative process id.
     */
    bool works = link_many(program, "/", &site, 1, false, 0) == -EBADF &&
                 link_many(program, "/", &site, 1, false, -1) == -EINVAL;
    close(program);
    return works;
}

bool allows_register_writes(void)
{
    static const struct bpf_insn write[] = {
        {.code = BPF_ALU64 | BPF_MOV},                              /* r0 = 0 */
        {.code = BPF_STX | BPF_MEM | BPF_DW, .dst_reg = BPF_REG_1}, /* the first register = r0 */
        {.code = BPF_JMP | BPF_EXIT},
    };
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = ATTACH_UPROBE_MULTI);

    return loads(write, G_N_ELEMENTS(write), &options);
}

/* Type 1 is no function. A kernel that gets as far as saying so allows fexit programs. */
bool allows_fexit(void)
{
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FEXIT,
                .attach_btf_id = 1);

    return bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, KP_BPF_LICENSE, nothing,
                         G_N_ELEMENTS(nothing), &options) == -EINVAL;
}
