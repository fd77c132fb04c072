#include "cli/record_options.h"

#include "capture/sampler.h"
#include "cli/messages.h"
#include "cli/values.h"
#include "process/comm.h"

#include <string.h>

#define DEFAULT_BUDGET 0.10
#define DEFAULT_BUFFER_MIB 8
#define MAX_BUFFER_MIB 1024

enum {
    OPTION_CGROUP = 256,
    OPTION_FOLLOW,
    OPTION_CHILDREN,
    OPTION_USDT,
    OPTION_CPU,
    OPTION_WALL,
    OPTION_HEAP,
    OPTION_FLOPS,
    OPTION_READ_BYTES,
    OPTION_WRITE_BYTES,
    OPTION_CACHE,
    OPTION_TAG,
    OPTION_INJECT,
    OPTION_NO_GPU,
    OPTION_NO_STACKS,
    OPTION_NO_SHIM,
    OPTION_MAX_OVERHEAD,
    OPTION_RETURNS,
    OPTION_NO_PTRACE,
    OPTION_PROBE_MAPPED_DATA,
    OPTION_PROMETHEUS,
    OPTION_BUFFER,
    OPTION_PERF_EVENTS,
    OPTION_VERBOSE,
};

static const struct argp_option option_table[] = {
    {0, 0, 0, 0, "Target (or -- CMD [ARG...], with its children):", 1},
    {"pid", 'p', "PID[,PID...]", 0, "Running processes, all their threads; repeatable", 0},
    {"comm", 'n', "GLOB", 0, "The processes of that name, present and future; repeatable", 0},
    {"all", 'a', 0, 0, "Every process, present and future", 0},
    {"cgroup", OPTION_CGROUP, "PATH", 0, "The processes of a cgroup, present and future", 0},
    {"children", OPTION_CHILDREN, 0, 0, "With -p or -n, also their descendants, present and future",
     0},
    {"follow", OPTION_FOLLOW, 0, 0, "Like --children, but only those started from now on", 0},

    {0, 0, 0, 0, "What to trace, beside GPU APIs and kprof.h markers:", 2},
    {"function", 'f', "[OBJECT:]GLOB", 0, "Time these functions; repeatable", 0},
    {"usdt", OPTION_USDT, "PROVIDER:BEGIN,END[,END...]", 0,
     "Time the span from a USDT probe to the first of some others", 0},
    {"tag", OPTION_TAG, "GLOB=EXPR[,EXPR...]", 0,
     "Keep these values with each call of a function or --usdt span, as in "
     "'open=path=str(arg0),i32(ret)'; at(ADDRESS) reads a word; repeatable",
     0},
    {"cpu", OPTION_CPU, "HZ", OPTION_ARG_OPTIONAL,
     "Sample on-CPU stacks (" G_STRINGIFY(
         SAMPLER_DEFAULT_HZ) " Hz); on by itself, at a rate that adapts, when there is nothing "
                             "else to trace",
     0},
    {"wall", OPTION_WALL, 0, 0,
     "Also record where threads wait, and split each call's time; on by itself like --cpu, which "
     "it includes",
     0},
    {"heap", OPTION_HEAP, 0, 0, "Count allocations, bytes and their peak", 0},
    {"flops", OPTION_FLOPS, "GLOB=EXPR", 0, "Floating-point operations per call", 0},
    {"read-bytes", OPTION_READ_BYTES, "GLOB=EXPR", 0, "Bytes read per call", 0},
    {"write-bytes", OPTION_WRITE_BYTES, "GLOB=EXPR", 0, "Bytes written per call", 0},
    {"cache", OPTION_CACHE, "GLOB", 0, "Count non-zero results as hits and zero as misses", 0},
    {"inject", OPTION_INJECT, 0, 0,
     "Load the device-time libraries into running processes; the only option that writes to one",
     0},
    {"no-gpu", OPTION_NO_GPU, 0, 0, "Leave out the GPU APIs", 0},
    {"no-stacks", OPTION_NO_STACKS, 0, 0, "Take no stacks at traced calls", 0},
    {"no-shim", OPTION_NO_SHIM, 0, 0, "Load no device-time libraries into CMD", 0},

    {0, 0, 0, 0, "Running (SIGUSR1 pauses and resumes, SIGUSR2 resets):", 3},
    {"duration", 'd', "TIME", 0, "Stop after TIME, such as 10, 250ms or 2m", 0},
    {"prometheus", OPTION_PROMETHEUS, "[ADDR:]PORT", 0,
     "Serve /metrics and /debug/pprof/profile, by default on loopback", 0},
    {"buffer", OPTION_BUFFER, "MIB", 0, "Size of the ring buffer (8)", 0},
    {"verbose", OPTION_VERBOSE, VERBOSE_ARGUMENT, OPTION_ARG_OPTIONAL, VERBOSE_HELP, 0},

    {0, 0, 0, 0, "Safety:", 4},
    {"max-overhead", OPTION_MAX_OVERHEAD, "PERCENT", 0,
     "Drop the hottest probes above this cost (10, on wildcard matches only); given, it covers "
     "every probe; 0 turns it off",
     0},
    {"returns", OPTION_RETURNS, "safe|fast", 0,
     "fast uses return probes everywhere, which can crash programs that throw or switch stacks", 0},
    {"probe-mapped-data", OPTION_PROBE_MAPPED_DATA, 0, 0,
     "Probe a file that the process also maps as data, where it may then read wrong bytes", 0},
    {"no-ptrace", OPTION_NO_PTRACE, 0, 0,
     "Stop holding CMD once it has started, so that it can be debugged", 0},
    {"perf-events", OPTION_PERF_EVENTS, 0, 0, "Attach as on kernels without uprobe_multi", 0},
    {0},
};

static void append(char ***list, char *text)
{
    guint count = *list ? g_strv_length(*list) : 0;

    *list = g_renew(char *, *list, count + 2);
    (*list)[count] = text;
    (*list)[count + 1] = NULL;
}

static bool is_number(const char *text)
{
    return *text && strspn(text, "0123456789") == strlen(text);
}

/* `-p "$(pidof x)"` and `-p "$(pgrep x)"` part the ids by white space. */
static void add_pids(GArray *pids, const char *text)
{
    g_auto(GStrv) words = g_strsplit_set(text, ", \t\n", -1);
    guint before = pids->len;

    for (char **word = words; *word; word++) {
        if (!**word)
            continue;
        if (!is_number(*word))
            refuse_usage(
                "-p: '%s' is not a process id; for a name, use -n NAME or -p \"$(pgrep NAME)\"",
                *word);
        pid_t pid = (pid_t)count_value("-p", *word, 1, G_MAXINT32);
        g_array_append_val(pids, pid);
    }
    if (pids->len == before)
        refuse_usage("-p: no process id was given; is the program running?");
}

/* Takes `--cpu 99` as well as `--cpu=99`. */
static unsigned sampling_rate(const char *text, struct argp_state *state)
{
    if (!text && state->next < state->argc && is_number(state->argv[state->next]))
        text = state->argv[state->next++];
    if (!text)
        return SAMPLER_DEFAULT_HZ;
    g_autofree char *number = g_ascii_strdown(text, -1);
    if (g_str_has_suffix(number, "hz"))
        number[strlen(number) - 2] = '\0';
    return (unsigned)count_value("--cpu", number, 1, SAMPLER_MAX_HZ);
}

static size_t ring_bytes(uint64_t mib)
{
    return (size_t)1 << (20 + g_bit_storage(2 * mib - 1) - 1);
}

/* `-p $(pidof x)` leaves further ids as words of their own; any other word starts the command. */
static void take_word(struct session_options *session, char *word, struct argp_state *state)
{
    if (session->pids->len && is_number(word) && !state->quoted) {
        add_pids(session->pids, word);
        return;
    }
    if (!state->quoted)
        refuse_usage(is_number(word) ? "to trace process %s, put -p before it"
                                     : "unknown command or stray word '%s'; to start a program, "
                                       "put -- before it",
                     word);
    session->command.arguments = &state->argv[state->next - 1];
    session->request.starts_command = true;
    state->next = state->argc;
}

static void check_targets(const struct session_options *session)
{
    int kinds = (session->pids->len > 0) + (session->names != NULL) +
                (session->command.arguments != NULL) + (session->tracer.cgroup != NULL) +
                (session->tracer.scope == KP_SCOPE_EVERYTHING);

    if (!kinds)
        refuse_usage(
            "nothing to trace; give -p PID, -n NAME, -a, --cgroup PATH or -- CMD (see --help)");
    if (kinds > 1)
        refuse_usage("give only one of -p PID, -n NAME, -a, --cgroup PATH and -- CMD");
}

static void check_injection(const struct record_options *options)
{
    const struct session_options *session = &options->session;

    if (session->command.arguments)
        refuse_usage("--inject is for running processes; -- CMD gets the shims without it");
    if (session->tracer.scope == KP_SCOPE_EVERYTHING)
        refuse_usage(
            "--inject writes only to processes that you name; give -p, -n or --cgroup, not -a");
    if (session->request.no_gpu || options->no_shim)
        refuse_usage("--inject loads the GPU shims, and %s leaves them out; give only one",
                     options->no_shim ? "--no-shim" : "--no-gpu");
}

static bool take_request_option(struct trace_request *request, int key, char *text)
{
    char ***list = key == 'f'                  ? &request->functions
                   : key == OPTION_USDT        ? &request->usdt_spans
                   : key == OPTION_FLOPS       ? &request->flops
                   : key == OPTION_READ_BYTES  ? &request->read_bytes
                   : key == OPTION_WRITE_BYTES ? &request->write_bytes
                   : key == OPTION_CACHE       ? &request->caches
                   : key == OPTION_TAG         ? &request->tags
                                               : NULL;

    if (list)
        append(list, text);
    return list != NULL;
}

static bool take_switch(struct record_options *options, int key)
{
    struct session_options *session = &options->session;
    const struct {
        int key;
        bool *is_on;
    } switches[] = {
        {OPTION_FOLLOW, &session->follows},
        {OPTION_CHILDREN, &session->takes_children},
        {OPTION_WALL, &session->wall},
        {OPTION_HEAP, &session->request.heap},
        {OPTION_INJECT, &session->request.inject.is_on},
        {OPTION_NO_GPU, &session->request.no_gpu},
        {OPTION_NO_STACKS, &session->no_stacks},
        {OPTION_NO_SHIM, &options->no_shim},
        {OPTION_NO_PTRACE, &session->no_ptrace},
        {OPTION_PROBE_MAPPED_DATA, &session->probes_mapped_data},
        {OPTION_PERF_EVENTS, &session->tracer.avoids_uprobe_multi},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(switches); i++)
        if (switches[i].key == key)
            return *switches[i].is_on = true;
    return false;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct record_options *options = state->input;
    struct session_options *session = &options->session;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = options->outputs;
        break;
    case 'p':
        add_pids(session->pids, text);
        break;
    case 'n':
        comm_value(session->tracer.comm_globs, text);
        append(&session->names, text);
        break;
    case 'a':
        session->tracer.scope = KP_SCOPE_EVERYTHING;
        break;
    case OPTION_VERBOSE:
        verbose_value(text);
        break;
    case OPTION_CGROUP:
        session->tracer.cgroup = text;
        break;
    case OPTION_CPU:
        session->sampling_hz = sampling_rate(text, state);
        break;
    case 'd':
        session->duration_ns = time_value("-d", text);
        if (!session->duration_ns)
            refuse_usage("-d: the time must be above zero; leave -d out to trace until Ctrl-C");
        break;
    case OPTION_PROMETHEUS:
        options->prometheus = text;
        break;
    case OPTION_BUFFER:
        session->tracer.ring_bytes = ring_bytes(count_value("--buffer", text, 1, MAX_BUFFER_MIB));
        break;
    case OPTION_MAX_OVERHEAD:
        session->budget = (struct budget_options){percent_value("--max-overhead", text) / 100,
                                                  .covers_everything = true};
        if (session->budget.share > 1)
            refuse_usage("--max-overhead: '%s' is above 100%%; 0 turns the budget off", text);
        break;
    case OPTION_RETURNS:
        session->fast_returns = returns_are_fast(text);
        break;
    case ARGP_KEY_ARG:
        take_word(session, text, state);
        break;
    default:
        if (!take_switch(options, key) && !take_request_option(&session->request, key, text))
            return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

void record_options_parse(struct record_options *options, int argc, char **argv, const char *usage,
                          const char *about)
{
    const struct argp_child children[] = {{.argp = &live_output_argp, .group = 5}, {0}};
    const struct argp argp = {
        .options = option_table,
        .parser = parse_option,
        .args_doc = usage ?: "-p PID\n-n NAME\n-- CMD [ARG...]",
        .doc = about ?: "Trace GPU calls, markers and functions, then report.",
        .children = children,
    };
    struct tracer_options *tracer = &options->session.tracer;

    *options = (struct record_options){
        .session = {.pids = g_array_new(FALSE, FALSE, sizeof(pid_t)),
                    .tracer.comm_globs = comm_globs_new(),
                    .tracer.ring_bytes = ring_bytes(DEFAULT_BUFFER_MIB),
                    .budget.share = DEFAULT_BUDGET},
        .outputs = output_options_new(),
    };
    parse_command_line(&argp, argc, argv, options);
    check_targets(&options->session);
    options->session.follows |= options->session.takes_children;
    if (options->session.request.inject.is_on)
        check_injection(options);
    options->session.wall |= output_options_weigh_waits(options->outputs);
    if (options->session.wall && !options->session.sampling_hz)
        options->session.sampling_hz = SAMPLER_DEFAULT_HZ;
    options->session.request.inject.pids = options->session.pids;
    options->session.request.has_one_target =
        options->session.pids->len == 1 && !options->session.follows;
    if (tracer->cgroup)
        tracer->scope = KP_SCOPE_CGROUP;
    if (tracer->scope != KP_SCOPE_LISTED)
        output_options_prefer_processes(options->outputs);
}

void record_options_clear(struct record_options *options)
{
    const struct trace_request *request = &options->session.request;
    char **lists[] = {request->functions,  request->usdt_spans,   request->flops,
                      request->read_bytes, request->write_bytes,  request->caches,
                      request->tags,       options->session.names};

    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_free(lists[i]);
    g_array_unref(options->session.pids);
    g_array_unref(options->session.tracer.comm_globs);
    g_strfreev(options->session.command.environment);
    output_options_free(options->outputs);
}
