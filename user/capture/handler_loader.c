#include "capture/handler_loader.h"

#include "base/log.h"
#include "kprof/probes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

/* The most that every supported kernel takes. */
#define VERIFIER_LOG_BYTES ((16 << 20) - 1)

struct handler_load {
    GThread *thread;
    const char *name;
    struct bpf_insn *code;
    size_t length;
    /* A failed object frees what these point to, so that the kernel refuses the program. */
    struct bpf_prog_load_opts options;
};

/* By program. libbpf's registrations are the process's, and before 1.2.2 cannot be undone safely.
 */
static GHashTable *loads;

static void *run_load(void *data)
{
    struct handler_load *load = data;

    return GINT_TO_POINTER(bpf_prog_load(BPF_PROG_TYPE_KPROBE, load->name, KP_BPF_LICENSE,
                                         load->code, load->length, &load->options));
}

/* libbpf calls this when the program is relocated, just before it would load it. */
static int start_load(struct bpf_program *program, struct bpf_prog_load_opts *options,
                      long cookie G_GNUC_UNUSED)
{
    struct bpf_insn stand_in[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                  {.code = BPF_JMP | BPF_EXIT}};
    size_t length = bpf_program__insn_cnt(program);
    struct handler_load *load = g_new(struct handler_load, 1);

    *load = (struct handler_load){
        NULL, bpf_program__name(program),
        g_memdup2(bpf_program__insns(program), length * sizeof(struct bpf_insn)), length, *options};
    /* A newer libbpf has passed a longer struct, and would write past the end of our copy. */
    load->options.sz = sizeof(load->options);
    load->options.prog_flags |= BPF_F_SLEEPABLE;
    load->options.log_size = log_is_on() ? VERIFIER_LOG_BYTES : 0;
    load->options.log_buf = g_malloc0(load->options.log_size);
    load->thread = g_thread_new("verifier", run_load, load);
    g_hash_table_insert(loads, program, load);
    options->func_info_cnt = options->line_info_cnt = 0;
    return bpf_program__set_insns(program, stand_in, G_N_ELEMENTS(stand_in));
}

int handler_loader_register(void)
{
    LIBBPF_OPTS(libbpf_prog_handler_opts, options, .prog_prepare_load_fn = start_load);

    if (loads)
        return 0;
    int id = libbpf_register_prog_handler(KP_HANDLER_SECTION, BPF_PROG_TYPE_KPROBE, 0, &options);
    if (id < 0)
        return id;
    loads = g_hash_table_new(NULL, NULL);
    return 0;
}

int handler_loader_take(const struct bpf_program *program, int result)
{
    g_autofree struct handler_load *load = g_hash_table_lookup(loads, program);

    if (!g_hash_table_remove(loads, program))
        return result ?: -ENOENT;
    int fd = GPOINTER_TO_INT(g_thread_join(load->thread));
    g_autofree char *words = load->options.log_buf;

    g_free(load->code);
    if (result != 0 && fd >= 0)
        close(fd);
    if (result == 0 && fd < 0 && words)
        g_log(LOG_LIBBPF, G_LOG_LEVEL_DEBUG, "the kernel refused %s:\n%s", load->name, words);
    return result ?: fd;
}
