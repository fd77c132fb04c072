/* `doctor`: tries each kernel feature and privilege, and says how to get what is missing. */
#include "abi.h"
#include "base/install.h"
#include "base/text.h"
#include "capture/calibrate.h"
#include "capture/catcher.h"
#include "capture/features.h"
#include "capture/sampler.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/values.h"
#include "gpu/api.h"
#include "inject/checks.h"
#include "process/process.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#define RING_BYTES (1 << 20)
#define NOBODY 65534

enum need {
    OPTIONAL,
    REQUIRED,
};

struct doctor {
    struct tracer_options tracer;
    bool can_trace;
};

/* `text` is what was found, or else what is wrong and its fix. */
static bool note(struct doctor *doctor, enum need need, const char *subject, bool is_ok,
                 const char *text)
{
    g_autofree char *printable = text_printable(text);
    const char *verdict = need == REQUIRED ? "FAIL" : "no";

    printf("%-4s  %-16s  %s\n", is_ok ? "ok" : verdict, subject, printable);
    doctor->can_trace &= is_ok || need == OPTIONAL;
    return is_ok;
}

static bool note_check(struct doctor *doctor, const char *subject, bool (*check)(GError **),
                       const char *found)
{
    g_autoptr(GError) error = NULL;
    bool is_ok = check(&error);

    return note(doctor, REQUIRED, subject, is_ok, is_ok ? found : error->message);
}

static void note_carrying_out(struct doctor *doctor, const struct tracer *tracer,
                              const struct probe_costs *costs)
{
    bool is_allowed = tracer_carries_out(tracer);
    g_autofree char *time = text_duration(costs->carried_out_ns);
    g_autofree char *found =
        g_strdup_printf(ARCH_CARRIED_OUT " are carried out; a hit takes %s", time);

    note(doctor, OPTIONAL, "register writes", is_allowed,
         is_allowed ? found
                    : "not allowed here, so " ARCH_CARRIED_OUT
                      " are stepped; Linux 6.18 or later can "
                      "spare that");
}

static void try_probes(struct doctor *doctor, struct tracer *tracer, enum need need,
                       const char *subject)
{
    struct linker *linker = linker_new(tracer, (struct progress_listener){0});
    g_autoptr(GError) error = NULL;
    struct probe_costs costs = {0};
    bool fire = calibrate(tracer, linker, &costs, &error);
    g_autofree char *emulated = text_duration(costs.emulated_ns);
    g_autofree char *stepped = text_duration(costs.stepped_ns);
    g_autofree char *returned = text_duration(costs.return_probe_ns);
    g_autofree char *found = g_strdup_printf("a hit takes %s emulated, %s stepped, %s on return",
                                             emulated, stepped, returned);

    note(doctor, need, subject, fire, fire ? found : error->message);
    if (fire && tracer_uses_uprobe_multi(tracer))
        note_carrying_out(doctor, tracer, &costs);
    linker_free(linker);
}

static void try_sampling(struct doctor *doctor, struct tracer *tracer)
{
    int program = tracer_sampling_program(tracer);
    g_autoptr(GError) error = NULL;

    if (program < 0) {
        note(doctor, OPTIONAL, "CPU sampling", false,
             "the kernel refused the program; --verbose shows why");
        return;
    }
    struct sampler *sampler = sampler_new(program, SAMPLER_DEFAULT_HZ);
    bool works = sampler_add_process(sampler, getpid(), &error);
    note(doctor, OPTIONAL, "CPU sampling", works, works ? "--cpu works" : error->message);
    sampler_free(sampler);
}

static void try_tracer(struct doctor *doctor)
{
    struct utsname system = {0};
    g_autoptr(GError) error = NULL;

    doctor->tracer.extras = EXTRA_SAMPLES;
    struct tracer *tracer = tracer_open(&doctor->tracer, &error);

    uname(&system);
    g_autofree char *found = g_strdup_printf("load on Linux %s", system.release);
    if (!note(doctor, REQUIRED, "BPF programs", tracer, tracer ? found : error->message))
        return;
    bool has_multi = tracer_uses_uprobe_multi(tracer);
    if (has_multi)
        try_probes(doctor, tracer, REQUIRED, "uprobe_multi");
    else
        note(doctor, OPTIONAL, "uprobe_multi", false,
             "each probe takes about 0.1 s to remove; Linux 6.10 or later removes all at once");
    bool has_fexit = tracer_uses_fexit(tracer);
    note(doctor, OPTIONAL, "fexit", has_fexit,
         has_fexit
             ? "library loads are followed at no cost to other system calls"
             : "not allowed here, so a run adds a little to every system call on the machine");
    try_sampling(doctor, tracer);
    tracer_close(tracer);

    doctor->tracer.extras = 0;
    doctor->tracer.avoids_uprobe_multi = true;
    tracer = tracer_open(&doctor->tracer, NULL);
    if (tracer)
        try_probes(doctor, tracer, has_multi ? OPTIONAL : REQUIRED, "perf uprobes");
    tracer_close(tracer);
}

static bool opens_mapped_file(pid_t pid)
{
    g_autofree char *folder = g_strdup_printf("/proc/%d/map_files", pid);
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    const char *name = entries ? g_dir_read_name(entries) : NULL;
    g_autofree char *path = name ? g_build_filename(folder, name, NULL) : NULL;

    return path && access(path, F_OK) == 0;
}

static void note_injection(struct doctor *doctor, bool can_ptrace, bool opens_files)
{
    g_autoptr(GError) error = NULL;
    struct catcher *catcher = NULL;
    bool works =
        check_inject_privileges(&error) &&
        (can_ptrace || fail(&error, "ptrace is refused; keep kernel.yama.ptrace_scope below 3")) &&
        (opens_files || fail(&error, "it needs the mapped files; see above")) &&
        (doctor->can_trace || fail(&error, "it needs probes; see above")) &&
        (catcher = catcher_new(getpid(), &error));
    const char *found = has_capability(CAP_SYS_ADMIN) && prctl(PR_GET_SECCOMP) == 0
                            ? "shims can be loaded into running processes"
                            : "except into processes under seccomp, as in containers; for those, "
                              "run with CAP_SYS_ADMIN and under no filter";

    note(doctor, OPTIONAL, "--inject", works, works ? found : error->message);
    catcher_free(catcher);
}

/* A child of another user stands in for a target. */
static void try_processes(struct doctor *doctor)
{
    int ready[2] = {-1, -1};
    char word = 0;
    pid_t child = pipe2(ready, O_CLOEXEC) == 0 ? fork() : -1;

    if (child == 0) {
        bool is_other = setuid(NOBODY) == 0;

        prctl(PR_SET_DUMPABLE, 1);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (write(ready[1], &is_other, 1) == 1)
            pause();
        _exit(0);
    }
    close(ready[1]);
    bool has_child = child > 0 && read(ready[0], &word, 1) == 1;
    close(ready[0]);
    if (!has_child) {
        note(doctor, REQUIRED, "processes", false, "cannot start one; raise `ulimit -u`");
        return;
    }
    bool reads = process_read(child, (uintptr_t)&word, &word, 1);
    note(doctor, OPTIONAL, "target memory", reads,
         reads ? "readable" : "Python frames and kernel names need CAP_SYS_PTRACE; use sudo");
    bool opens = opens_mapped_file(child);
    note(doctor, OPTIONAL, "mapped files", opens,
         opens ? "readable, also when deleted or in a container"
               : "deleted and replaced files need CAP_CHECKPOINT_RESTORE and "
                 "CAP_DAC_READ_SEARCH; use sudo");
    bool holds = ptrace(PTRACE_SEIZE, child, 0, 0) == 0;
    note(doctor, OPTIONAL, "ptrace", holds,
         holds ? "a started command can be held for its probes"
               : "`-- CMD` needs it; use sudo, keep kernel.yama.ptrace_scope below 3, or use -p");
    kill(child, SIGKILL);
    waitpid(child, NULL, __WALL);
    note_injection(doctor, holds, opens);
}

static void look_for_gpu_parts(struct doctor *doctor)
{
    void *loader = dlopen("libOpenCL.so.1", RTLD_LAZY);

    note(doctor, OPTIONAL, "OpenCL loader", loader,
         loader ? "found" : "`peak` needs it; install ocl-icd-libopencl1");
    if (loader)
        dlclose(loader);
    for (const struct gpu_api *const *api = gpu_apis; *api; api++) {
        const struct gpu_shim_file *shim = &(*api)->shim_file;
        g_autofree char *path = (*api)->shim ? installed_file(shim->name) : NULL;

        if ((*api)->shim)
            note(doctor, OPTIONAL, shim->title, path, path ?: shim->doctor_advice);
    }
}

#define OPTION_VERBOSE 256

static error_t parse_option(int key, char *text, struct argp_state *state G_GNUC_UNUSED)
{
    if (key == ARGP_KEY_ARG)
        refuse_usage("doctor takes no arguments, but got '%s'", text);
    if (key != 'v' && key != OPTION_VERBOSE)
        return ARGP_ERR_UNKNOWN;
    verbose_value(text);
    return 0;
}

int command_doctor(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"verbose", OPTION_VERBOSE, VERBOSE_ARGUMENT, OPTION_ARG_OPTIONAL, VERBOSE_HELP, 0},
        {0, 'v', 0, 0, "The same as --verbose", 0},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = parse_option,
        .doc = "Try each kernel feature and privilege, and say how to fix what is missing.",
    };
    struct doctor doctor = {.tracer.ring_bytes = RING_BYTES, .can_trace = true};

    parse_command_line(&argp, argc, argv, NULL);
    note_check(&doctor, "privileges", check_privileges, "enough to load BPF programs");
    note_check(&doctor, "BTF", check_btf, "the kernel describes its types");
    if (doctor.can_trace)
        note_check(&doctor, "lockdown", check_lockdown,
                   "does not keep BPF from reading the kernel");
    raise_file_limit();
    /* Without them, each further try would fail, and for a false reason. */
    if (note_check(&doctor, "descriptors", check_descriptors, "enough are free")) {
        if (doctor.can_trace)
            try_tracer(&doctor);
        try_processes(&doctor);
        look_for_gpu_parts(&doctor);
    }
    puts(doctor.can_trace ? "\nkprof-bpf can trace here."
                          : "\nkprof-bpf cannot trace here until each FAIL is fixed.");
    return doctor.can_trace ? STATUS_DONE : STATUS_FAILED;
}
