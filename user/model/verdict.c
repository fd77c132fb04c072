#include "model/verdict.h"

#include "base/text.h"
#include "model/work.h"

/* The steady state gets its own sentence if it leaves out this much of the run. */
#define NOTABLE_SHARE 0.05
#define LEAST_PERCENT 0.05

/* A stop is this tool's doing, or the user's, and never the program's. */
enum device_bound idle_cause_bound(const struct idle_cause *cause)
{
#define KIND_BOUND(name, word, bound, ...) [name] = (bound),
    static const enum device_bound bounds[] = {IDLE_KINDS(KIND_BOUND)};

    return cause->kind == IDLE_WAIT && cause->reason == WAIT_STOPPED ? BOUND_UNKNOWN
                                                                     : bounds[cause->kind];
}

const char *idle_kind_name(enum idle_kind kind)
{
#define KIND_WORD(name, word, ...) [name] = (word),
    static const char *const words[] = {IDLE_KINDS(KIND_WORD)};

    return words[kind];
}

const char *device_bound_name(enum device_bound bound)
{
    static const char *const names[] = {NULL, "kernels", "transfers", "launches", "builds", "host"};

    return names[bound];
}

static uint64_t idle_for_bound_ns(const struct device_use *use, enum device_bound bound,
                                  bool is_steady)
{
    uint64_t ns = 0;

    for (guint i = 0; i < use->idle->len; i++) {
        const struct idle_cause *cause = &g_array_index(use->idle, struct idle_cause, i);

        if (idle_cause_bound(cause) == bound)
            ns += is_steady ? cause->steady_ns : cause->total_ns;
    }
    return ns;
}

uint64_t steady_idle_ns(const struct device_use *use, enum device_bound bound)
{
    return idle_for_bound_ns(use, bound, true);
}

static enum device_bound bound_of(const struct device_use *use, bool is_steady)
{
    const struct device_split *split = is_steady ? &use->steady : &use->whole;
    enum device_bound largest = BOUND_UNKNOWN;

    if (!device_split_total_ns(split))
        return BOUND_UNKNOWN;
    if (2 * (split->kernels_ns + split->transfers_ns) >= device_split_total_ns(split))
        return split->kernels_ns >= split->transfers_ns ? BOUND_KERNELS : BOUND_TRANSFERS;
    for (enum device_bound bound = BOUND_LAUNCHES; bound <= BOUND_HOST; bound++)
        if (idle_for_bound_ns(use, bound, is_steady) > idle_for_bound_ns(use, largest, is_steady))
            largest = bound;
    return largest;
}

/* A few brief commands in a long run say nothing of what a longer run would be bound by. */
bool steady_state_decides(const struct device_use *use)
{
    uint64_t whole_ns = device_split_total_ns(&use->whole);
    uint64_t steady_ns = device_split_total_ns(&use->steady);

    return 2 * use->whole.builds_ns <= whole_ns &&
           (use->steady_commands >= FEW_COMMANDS || steady_ns >= STEADY_SPAN_NS ||
            (double)steady_ns >= NOTABLE_SHARE * (double)whole_ns);
}

bool steady_state_differs(const struct device_use *use)
{
    double steady_ns = (double)device_split_total_ns(&use->steady);

    return steady_ns > 0 &&
           steady_ns < (1 - NOTABLE_SHARE) * (double)device_split_total_ns(&use->whole);
}

/* Builds are a part of the idle time, so that each stretch has one idle share. */
static void append_split(GString *text, const struct device_split *split)
{
    double percent_ns = (double)device_split_total_ns(split) / 100;
    double builds = ratio((double)split->builds_ns, percent_ns);

    g_string_append_printf(text, "kernels %.1f%%, transfers %.1f%%, idle %.1f%%",
                           ratio((double)split->kernels_ns, percent_ns),
                           ratio((double)split->transfers_ns, percent_ns),
                           ratio((double)device_split_idle_ns(split), percent_ns));
    if (builds >= LEAST_PERCENT)
        g_string_append_printf(text, " (%.1f%% for builds)", builds);
}

const char *device_bound_words(enum device_bound bound)
{
    return bound == BOUND_HOST ? "the host" : device_bound_name(bound) ?: "something unknown";
}

static char *verdict_of(const struct device_use *use)
{
    double steady_ns = (double)device_split_total_ns(&use->steady);
    g_autofree char *start_up = text_duration((double)use->start_up_ns);
    g_autofree char *steady = text_duration(steady_ns);
    GString *text = g_string_new(NULL);
    bool has_start_up = steady_state_differs(use);

    g_string_printf(text, "Bound by %s%s. The run: ", device_bound_words(use->whole.bound_by),
                    has_start_up && use->whole.bound_by != bound_of(use, false) ? " while at work"
                                                                                : "");
    append_split(text, &use->whole);
    if (has_start_up) {
        g_string_append_printf(text, ". The %s of work after %s of start-up: ", steady, start_up);
        append_split(text, &use->steady);
        if (use->steady.bound_by != use->whole.bound_by)
            g_string_append_printf(text, ", bound by %s", device_bound_words(use->steady.bound_by));
    }
    return g_string_free(g_string_append_c(text, '.'), FALSE);
}

void verdict_fill(struct device_use *use)
{
    for (guint i = 0; use->idle && i < use->idle->len; i++) {
        const struct idle_cause *cause = &g_array_index(use->idle, struct idle_cause, i);
        bool is_build = idle_cause_bound(cause) == BOUND_BUILDS;

        *(is_build ? &use->whole.builds_ns : &use->whole.idle_ns) += cause->total_ns;
        *(is_build ? &use->steady.builds_ns : &use->steady.idle_ns) += cause->steady_ns;
    }
    if (!use->idle || !device_split_total_ns(&use->whole))
        return;
    use->steady.bound_by = bound_of(use, true);
    use->whole.bound_by = bound_of(use, steady_state_decides(use));
    use->verdict = verdict_of(use);
}
