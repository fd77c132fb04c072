/* Runs the rules, drops the findings that would save little, and ranks the rest. */
#include "model/findings.h"

#include "base/clock.h"
#include "model/table.h"

/* However it compares with a part of the run, a saving must be this much of the whole. */
#define LEAST_SHARE_OF_RUN 0.01
#define LEAST_SAVING_NS NS_PER_MS

static bool is_small(const struct advice *advice)
{
    return advice->saving_ns < LEAST_SAVING_NS ||
           (double)advice->saving_ns < SMALL_SHARE * (double)advice->out_of_ns ||
           (double)advice->saving_ns < LEAST_SHARE_OF_RUN * (double)advice->seen_ns;
}

static void advise_saving(struct advice *advice, const struct report *report)
{
    advise(advice, " %s could save up to %s, ", advice->saver,
           time_text(advice, advice->saving_ns));
    if ((double)advice->seen_ns >= (1 - SMALL_SHARE) * (double)report->duration_ns)
        advise(advice, "%.0f%% of the run.", percent_of(advice->saving_ns, report->duration_ns));
    else
        advise(advice, "%.0f%% of the %s in which waits were recorded.",
               percent_of(advice->saving_ns, advice->seen_ns), time_text(advice, advice->seen_ns));
}

struct topic_rule {
    const char *topic;
    const char *title;
    finding_rule *rule;
};

/* Times that are summed over threads may exceed the run, and no more than that can be saved. */
static void apply(struct report *report, const struct topic_rule *rule)
{
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) text = g_string_new(NULL);
    struct advice advice = {text, 0, report->duration_ns, report->duration_ns, "This", texts, NULL};

    rule->rule(report, &advice);
    if (!text->len || (advice.saving_ns && is_small(&advice)))
        return;
    advice.saving_ns = MIN(advice.saving_ns, advice.seen_ns);
    if (advice.saving_ns)
        advise_saving(&advice, report);
    g_array_append_vals(report->findings,
                        &(struct finding){rule->topic, g_strdup(text->str), advice.saving_ns,
                                          rule->title, advice.evidence},
                        1);
}

static int largest_saving_first(const void *left, const void *right, G_GNUC_UNUSED void *data)
{
    return DESCENDING(((const struct finding *)left)->saving_ns,
                      ((const struct finding *)right)->saving_ns);
}

void findings_report(struct report *report)
{
    static const struct topic_rule rules[] = {
        {"repeated-builds", "Repeated builds", find_repeated_builds},
        {"slow-builds", "Slow builds", find_slow_builds},
        {"wait-after-launch", "A wait after every launch", find_wait_after_launch},
        {"idle-device", "A starved device", find_idle_device},
        {"slow-start", "A slow start", find_slow_start},
        {"small-transfers", "Small transfers", find_small_transfers},
        {"heavy-transfers", "Heavy transfers", find_heavy_transfers},
        {"long-wait", "A long wait", find_long_wait},
        {"cpu-shortage", "Too few CPUs", find_cpu_shortage},
        {"slow-calls", "Slow calls", find_slow_calls},
        {"unmarked-time", "Time outside the markers", find_unmarked_time},
        {"costliest-phase", "The costliest phase", find_costliest_phase},
        {"near-memory-peak", "At the memory peak", find_near_memory_peak},
        {"near-compute-peak", "At the compute peak", find_near_compute_peak},
        {"low-hit-rate", "A low hit rate", find_low_hit_rate},
        {"too-short", "Too short to time", find_too_short},
    };

    /* A wrong result matters more than any time, so this one stays first. */
    apply(report, &(struct topic_rule){"failing-calls", "Failing calls", find_failing_calls});
    guint first = report->findings->len;

    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
        apply(report, &rules[i]);
    if (report->findings->len > first)
        g_qsort_with_data(&g_array_index(report->findings, struct finding, first),
                          (int)(report->findings->len - first), sizeof(struct finding),
                          largest_saving_first, NULL);
}
