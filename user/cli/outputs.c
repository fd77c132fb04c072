#include "cli/outputs.h"

#include "cli/messages.h"
#include "cli/output_options.h"
#include "output/destination.h"
#include "store/part_files.h"

#include <string.h>

struct output {
    const struct format *format;
    struct destination *destination;
    struct write_options options;
    bool is_in_parts;
    struct stream stream; /* `finish` is NULL unless it is streaming */
};

struct outputs {
    struct model *model;
    GPtrArray *all; /* struct output; standard output is the last */
    GArray *sinks;  /* the model's and the streams' */
};

static void free_output(void *self)
{
    struct output *output = self;

    if (output->stream.finish)
        output->stream.finish(output->stream.sink.self, NULL, NULL);
    destination_free(output->destination);
    g_free(output);
}

void outputs_free(struct outputs *outputs)
{
    if (!outputs)
        return;
    g_ptr_array_unref(outputs->all);
    g_array_unref(outputs->sinks);
    model_free(outputs->model);
    g_free(outputs);
}

static bool is_written_already(const struct outputs *outputs, const struct output *output)
{
    for (guint i = 0; outputs->all->pdata[i] != output; i++)
        if (destinations_share_file(((struct output *)outputs->all->pdata[i])->destination,
                                    output->destination))
            return true;
    return false;
}

static bool check_output(const struct outputs *outputs, const struct output *output, GError **error)
{
    const struct format *format = output->format;

    if (format->start_at_path && !destination_is_file(output->destination))
        return fail_usage(error, "the %s format needs a regular file; use -o FILE%s",
                          format->names[0], format->ending);
    if (format->is_binary && destination_is_terminal(output->destination))
        return fail_usage(error, "the %s format is binary; use -o FILE%s or redirect it",
                          format->names[0], format->ending);
    if (is_written_already(outputs, output))
        return fail_usage(error, "-o %s: that file is named twice; give each output its own",
                          destination_path(output->destination));
    return true;
}

static bool open_output(struct outputs *outputs, const struct output_request *request,
                        const struct output_options *options, GError **error)
{
    struct output *output = g_new0(struct output, 1);

    g_ptr_array_add(outputs->all, output);
    output->format = request->format;
    if (output->format->has_timeline)
        model_keep_timeline(outputs->model);
    output->destination = destination_open(request->path, error);
    if (!output->destination)
        return false;
    output->options = (struct write_options){
        .weight = options->weight,
        .colour = destination_takes_colour(output->destination),
        .min_duration_ns = options->model.min_duration_ns,
    };
    return check_output(outputs, output, error);
}

static bool start_stream(struct outputs *outputs, struct output *output, struct catalog *catalog,
                         const struct output_options *options, GError **error)
{
    const struct format *format = output->format;
    struct recording_options recording = {options->model, options->only_slow, options->rotation};
    struct stream stream = {0};

    if (format->start)
        stream = format->start(destination_stream(output->destination), catalog, &output->options);
    if (format->start_at_path && !format->start_at_path(destination_path(output->destination),
                                                        catalog, &recording, &stream, error))
        return false;
    output->stream = stream;
    output->is_in_parts = format->start_at_path && rotation_is_on(&options->rotation);
    if (stream.finish)
        g_array_append_val(outputs->sinks, stream.sink);
    return true;
}

static bool check_recording_options(const struct output_options *options, const GArray *requests,
                                    GError **error)
{
    const char *option = rotation_is_on(&options->rotation) ? "--rotate"
                         : options->only_slow               ? "--only-slow"
                                                            : NULL;
    bool has_recording = false;

    for (guint i = 0; i < requests->len; i++)
        has_recording |= !!g_array_index(requests, struct output_request, i).format->start_at_path;
    if (option && !has_recording)
        return fail_usage(error, "%s is for a recording; add -o FILE.kprof", option);
    if (option && (options->model.warmup || options->model.iterations))
        return fail_usage(error,
                          "%s does not go with --warmup or --iterations, which count single calls "
                          "from the start; leave the start out with `report --from` instead",
                          option);
    return true;
}

struct outputs *outputs_open(const struct output_options *options, struct catalog *catalog,
                             GError **error)
{
    g_autoptr(GArray) requests = output_requests(options, error);
    struct outputs *outputs = g_new0(struct outputs, 1);
    bool ok = requests && check_recording_options(options, requests, error);

    outputs->model = model_new(catalog, &options->model);
    outputs->all = g_ptr_array_new_with_free_func(free_output);
    outputs->sinks = g_array_new(FALSE, FALSE, sizeof(struct sink));
    for (guint i = 0; ok && i < requests->len; i++)
        ok = open_output(outputs, &g_array_index(requests, struct output_request, i), options,
                         error);
    g_array_append_vals(outputs->sinks, (struct sink[]){model_sink(outputs->model)}, 1);
    for (guint i = 0; ok && i < outputs->all->len; i++)
        ok = start_stream(outputs, outputs->all->pdata[i], catalog, options, error);
    if (!ok)
        g_clear_pointer(&outputs, outputs_free);
    return outputs;
}

static void send_to_all(void *self, const struct event *event)
{
    const GArray *sinks = self;

    for (guint i = 0; i < sinks->len; i++)
        sink_send(&g_array_index(sinks, struct sink, i), event);
}

struct sink outputs_sink(struct outputs *outputs)
{
    if (outputs->sinks->len == 1)
        return model_sink(outputs->model);
    return (struct sink){send_to_all, outputs->sinks};
}

void outputs_tick(struct outputs *outputs)
{
    for (guint i = 0; i < outputs->all->len; i++) {
        const struct stream *stream = &((struct output *)outputs->all->pdata[i])->stream;

        if (stream->tick)
            stream->tick(stream->sink.self);
    }
}

struct progress outputs_progress(const struct outputs *outputs)
{
    return model_progress(outputs->model);
}

struct report *outputs_report(const struct outputs *outputs, enum report_scope scope)
{
    return model_report(outputs->model, monotonic_ns(), scope);
}

static bool complete(struct output *output, const struct report *report, GError **error)
{
    struct stream stream = output->stream;
    FILE *out = destination_stream(output->destination);

    output->stream = (struct stream){0};
    if (stream.finish ? !stream.finish(stream.sink.self, report, error)
                      : !output->format->write(out, report, &output->options, error))
        return false;
    return output->format->start_at_path || destination_commit(output->destination, error);
}

/*
 * Returns the message about the failure. Only a report is written to $TMPDIR, since it is small: a
 * stream could fill that folder too, which may be in memory.
 */
static char *write_fallback(const struct output *output, const struct report *report,
                            const GError *error)
{
    g_autoptr(Destination) fallback =
        output->format->write ? destination_open_fallback(output->destination) : NULL;

    if (fallback &&
        output->format->write(destination_stream(fallback), report, &output->options, NULL) &&
        destination_commit(fallback, NULL))
        return g_strdup_printf("%s. It is in %s instead", error->message,
                               destination_path(fallback));
    return g_strdup(error->message);
}

bool outputs_finish(struct outputs *outputs)
{
    g_autoptr(Report) report = outputs_report(outputs, REPORT_WHOLE);
    const struct timeline *timeline = model_end_timeline(outputs->model);
    const struct output *standard = outputs->all->pdata[outputs->all->len - 1];
    g_autoptr(GPtrArray) messages = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) notes = report_notes(report);
    bool is_whole = true;

    clear_progress();
    /* Files go first, as a pager may hold up standard output. Messages go last, to be seen. */
    for (guint i = 0; i < outputs->all->len; i++) {
        struct output *output = outputs->all->pdata[i];
        g_autoptr(GError) error = NULL;

        output->options.timeline = timeline;
        if (!complete(output, report, &error)) {
            g_ptr_array_add(messages, write_fallback(output, report, error));
            is_whole = false;
        } else if (output->is_in_parts) {
            g_autofree char *parts = part_path(destination_path(output->destination), "*");

            g_ptr_array_add(messages, g_strdup_printf("wrote %s", parts));
        } else if (destination_is_file(output->destination)) {
            g_ptr_array_add(messages,
                            g_strdup_printf("wrote %s", destination_path(output->destination)));
        }
    }
    for (char **note = notes; *note && standard->format != format_named("text"); note++)
        say("%s", *note);
    for (guint i = 0; i < messages->len; i++)
        say("%s", (const char *)messages->pdata[i]);
    return is_whole;
}
