/* Events pass through --only-slow, if it is on, into one file or the parts of --rotate. */
#include "output/format.h"

#include "base/clock.h"
#include "store/only_slow.h"
#include "store/writer.h"

struct recording_output {
    struct sink first;
    struct only_slow *only_slow; /* or NULL */
    struct recorder *recorder;   /* one of these two */
    struct rotation *rotation;
};

static void accept_event(void *self, const struct event *event)
{
    sink_send(&((struct recording_output *)self)->first, event);
}

static void tick(void *self)
{
    struct recording_output *output = self;
    uint64_t now_ns = monotonic_ns();
    bool is_due = output->rotation && rotation_is_due(output->rotation, now_ns);

    if (output->only_slow)
        (is_due ? only_slow_end_interval : only_slow_tick)(output->only_slow, now_ns);
    if (is_due)
        rotation_cut(output->rotation, now_ns);
    if (output->rotation)
        rotation_tick(output->rotation, now_ns);
    else
        recorder_tick(output->recorder);
}

static bool finish(void *self, const struct report *report, GError **error)
{
    g_autofree struct recording_output *output = self;

    only_slow_free(output->only_slow);
    return output->rotation ? rotation_close(output->rotation, !report, error)
                            : recorder_close(output->recorder, !report, error);
}

bool start_recording(const char *path, struct catalog *catalog,
                     const struct recording_options *options, struct stream *stream, GError **error)
{
    const struct model_options *model = &options->model;
    struct recorder_options whole = {model->warmup, model->iterations,
                                     options->only_slow ? NAMES_USED : NAMES_ALL};
    struct recording_output output = {0};

    if (rotation_is_on(&options->rotation))
        output.rotation = rotation_open(path, catalog, &options->rotation, error);
    else
        output.recorder = recorder_open(path, catalog, &whole, error);
    if (!output.rotation && !output.recorder)
        return false;
    output.first =
        output.rotation ? rotation_sink(output.rotation) : recorder_sink(output.recorder);
    if (options->only_slow) {
        output.only_slow = only_slow_new(catalog, model, output.first);
        output.first = only_slow_sink(output.only_slow);
    }
    *stream = (struct stream){{accept_event, g_memdup2(&output, sizeof(output))}, tick, finish};
    return true;
}
