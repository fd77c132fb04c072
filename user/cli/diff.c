/* `diff`: what got slower or faster between recordings. */
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/output_options.h"
#include "cli/values.h"
#include "cli/window_options.h"
#include "diff/gate.h"
#include "diff/stacks.h"
#include "output/destination.h"
#include "store/replay.h"

#include <math.h>

#define ROWS_NAMED 10U
#define METRIC_WORDS "median, best, p99, bandwidth, total, count, cpu, wait"

enum {
    OPTION_FORMAT = 0x700,
    OPTION_WEIGHT,
    OPTION_NORMALIZE,
    OPTION_INTERPRETER_FRAMES,
    OPTION_NAME,
    OPTION_FAIL_ABOVE,
    OPTION_FAIL_ON,
    OPTION_STRICT,
    OPTION_MIN_CHANGE,
    OPTION_OLD,
    OPTION_NEW,
    OPTION_BY,
};

struct diff_options {
    GPtrArray *paths[2]; /* by side */
    struct output_options *output;
    GStrvBuilder *names;
    struct diff_style style;
    struct replay_filter filter;
    struct diff_request request;
};

static const struct argp_option option_table[] = {
    {"old", OPTION_OLD, "FILE...", 0, "Runs of the old side; with several, noise is measured", 0},
    {"new", OPTION_NEW, "FILE...", 0, "Runs of the new side", 0},
    {"output", 'o', "FILE", 0,
     "Also write FILE: .txt, .json, .html, or .svg for only a flame graph", 0},
    {"format", OPTION_FORMAT, "NAME", 0, "The format of standard output: text, json, html, svg", 0},
    {"weight", OPTION_WEIGHT, "WHAT", 0, "A stack's width: " WEIGHT_WORDS, 0},
    {"normalize", OPTION_NORMALIZE, NULL, 0,
     "Scale the flame graph's old run to the new one's total, for runs of unequal length", 0},
    {"interpreter-frames", OPTION_INTERPRETER_FRAMES, NULL, 0, INTERPRETER_FRAMES_HELP, 0},
    {"name", OPTION_NAME, "GLOB", 0, "Only operations with this name; repeatable", 0},
    {"by", OPTION_BY, "WHAT,...", 0,
     "Split rows by process, thread, shape, tag, device, caller or operator", 0},
    {"min-change", OPTION_MIN_CHANGE, "TIME", 0,
     "Leave out changes that add up to less time (about 1ms); 0 shows every row", 0},
    {"fail-above", OPTION_FAIL_ABOVE, "PERCENT", 0,
     "Exit with status 3 if something is worse by more than this, and not by noise", 0},
    {"fail-on", OPTION_FAIL_ON, "WHAT,...", 0,
     "What --fail-above looks at: " METRIC_WORDS " (median,best,bandwidth,total)", 0},
    {"strict", OPTION_STRICT, NULL, 0,
     "Exit with status 1 if --fail-above could not check everything", 0},
    {0},
};

static diff_writer *writer_of(const struct format *format)
{
    if (format == format_named("text"))
        return diff_write_text;
    if (format == format_named("json"))
        return diff_write_json;
    if (format == format_named("html"))
        return diff_write_html;
    return format == format_named("svg") ? diff_write_svg : NULL;
}

static unsigned metrics_value(const char *text)
{
    g_auto(GStrv) words = g_strsplit(*text ? text : ",", ",", -1);
    unsigned metrics = 0;

    for (char **word = words; *word; word++) {
        int metric = 0;

        while (!metric_facts[metric].name ||
               g_ascii_strcasecmp(g_strstrip(*word), metric_facts[metric].name) != 0)
            if (++metric == METRIC_COUNT)
                refuse_usage("--fail-on: '%s' is not one of " METRIC_WORDS, *word);
        metrics |= METRIC_BIT(metric);
    }
    return metrics;
}

static void check_options(const struct diff_options *options, unsigned bare_paths)
{
    guint old = options->paths[SIDE_OLD]->len;
    guint new = options->paths[SIDE_NEW]->len;

    if (!old || !new || (bare_paths && old + new != 2))
        refuse_usage("diff needs two recordings, OLD.kprof NEW.kprof, or several runs after each "
                     "of --old and --new");
    if ((options->request.fail_on || options->style.is_strict) &&
        isnan(options->request.fail_above_percent))
        refuse_usage("%s needs --fail-above PERCENT",
                     options->style.is_strict ? "--strict" : "--fail-on");
    for (guint i = 0; i < options->output->paths->len; i++) {
        const char *path = options->output->paths->pdata[i];
        const struct format *format = format_of_path(path);

        if (format ? !writer_of(format) : !options->output->format && !path_is_stream(path))
            refuse_usage("-o %s: diff writes .txt, .json, .html and .svg", path);
    }
}

/* The option takes the words up to the next one, so that the shell can expand a pattern there. */
static void take_paths(GPtrArray *paths, char *first, struct argp_state *state)
{
    g_ptr_array_add(paths, first);
    while (state->next < state->argc && state->argv[state->next][0] != '-')
        g_ptr_array_add(paths, state->argv[state->next++]);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct diff_options *options = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->filter;
        break;
    case 'o':
        g_ptr_array_add(options->output->paths, g_strdup(text));
        break;
    case OPTION_FORMAT:
        options->output->format = format_named(text);
        if (!writer_of(options->output->format))
            refuse_usage("--format: diff has no format '%s'; choose from text, json, html, svg",
                         text);
        break;
    case OPTION_WEIGHT:
        options->style.weight = weight_value(text);
        break;
    case OPTION_NORMALIZE:
        options->style.normalize = true;
        break;
    case OPTION_INTERPRETER_FRAMES:
        options->output->model.interpreter_frames = true;
        break;
    case OPTION_NAME:
        g_strv_builder_add(options->names, text);
        break;
    case OPTION_FAIL_ABOVE:
        options->request.fail_above_percent = percent_value("--fail-above", text);
        break;
    case OPTION_FAIL_ON:
        options->request.fail_on |= metrics_value(text);
        break;
    case OPTION_STRICT:
        options->style.is_strict = true;
        break;
    case OPTION_MIN_CHANGE:
        options->request.tiny_ns = (double)time_value("--min-change", text);
        break;
    case OPTION_OLD:
    case OPTION_NEW:
        take_paths(options->paths[key == OPTION_OLD ? SIDE_OLD : SIDE_NEW], text, state);
        break;
    case OPTION_BY:
        options->output->model.splits |= splits_value(text);
        break;
    case ARGP_KEY_ARG:
        g_ptr_array_add(options->paths[options->paths[SIDE_OLD]->len ? SIDE_NEW : SIDE_OLD], text);
        break;
    case ARGP_KEY_END:
        check_options(options, state->arg_num);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp diff_argp = {
    .options = option_table,
    .parser = parse_option,
    .args_doc = "OLD.kprof NEW.kprof\n--old FILE... --new FILE...",
    .doc = "Tell what got slower or faster between recordings, and what is only noise.",
    .children = (const struct argp_child[]){{.argp = &window_argp}, {0}},
};

static struct diff_run *load_run(char *path, const struct diff_options *options,
                                 struct catalog *catalog, GError **error)
{
    g_autoptr(Replay) replay = replay_open((char *[]){path, NULL}, catalog, error);
    struct model_options model = options->output->model;

    if (!replay)
        return NULL;
    replay_recorded_options(replay, &model.warmup, &model.iterations);
    model.no_inline = true; /* only some of the runs may have had debug information */
    g_autoptr(DiffRun) run = diff_run_new(path, catalog, &model);

    run->is_cut_off = replay_is_cut_off(replay);
    run->has_cpu_clock = replay_has_cpu_clock(replay);
    if (replay_send(replay, &options->filter, diff_run_sink(run), error))
        return g_steal_pointer(&run);
    if (!strstr((*error)->message, path))
        g_prefix_error(error, "%s: ", path);
    return NULL;
}

static GPtrArray *load_side(int side, const struct diff_options *options, struct catalog *catalog,
                            GError **error)
{
    GPtrArray *paths = options->paths[side];
    g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)diff_run_free);
    /* This refuses a run that is given twice, which would pass for a lack of noise. */
    g_autoptr(Replay) together =
        paths->len > 1 ? replay_open((char **)paths->pdata, catalog, error) : NULL;

    if (paths->len > 1 && !together)
        return NULL;
    for (guint i = 0; i < paths->len; i++) {
        struct diff_run *run = load_run(paths->pdata[i], options, catalog, error);

        if (!run)
            return NULL;
        g_ptr_array_add(runs, run);
    }
    return g_steal_pointer(&runs);
}

static GPtrArray *open_destinations(const GArray *requests, GError **error)
{
    g_autoptr(GPtrArray) destinations =
        g_ptr_array_new_with_free_func((GDestroyNotify)destination_free);

    for (guint i = 0; i < requests->len; i++) {
        struct destination *destination =
            destination_open(g_array_index(requests, struct output_request, i).path, error);

        if (!destination)
            return NULL;
        g_ptr_array_add(destinations, destination);
    }
    return g_steal_pointer(&destinations);
}

static bool write_output(const struct output_request *request, struct destination *destination,
                         const struct comparison *comparison, struct diff_style style)
{
    g_autoptr(GError) error = NULL;

    style.colour = destination_takes_colour(destination);
    writer_of(request->format)(destination_stream(destination), comparison, &style);
    if (!destination_commit(destination, &error))
        say_error(error);
    else if (destination_is_file(destination))
        say("wrote %s", request->path);
    return !error;
}

static void say_failures(const struct comparison *comparison)
{
    unsigned named = 0;

    for (guint i = 0; i < comparison->rows->len && named < ROWS_NAMED; i++) {
        const struct compared_row *row = &g_array_index(comparison->rows, struct compared_row, i);

        named += row->fails;
        for (int metric = 0; metric < METRIC_COUNT; metric++) {
            g_autofree char *text = row->changes[metric].fails ? gate_describe(row, metric) : NULL;

            if (text)
                say("regression: %s; the limit is %g%%", text,
                    comparison->request.fail_above_percent);
        }
    }
    if (comparison->failures > named)
        say("and %u more regressed", comparison->failures - named);
}

/* Returns the exit status. */
static int say_outcome(const struct comparison *comparison, bool is_strict)
{
    const GPtrArray *unchecked = comparison->unchecked;

    for (guint i = 0; i < MIN(unchecked->len, ROWS_NAMED); i++)
        say("unchecked: %s", (const char *)unchecked->pdata[i]);
    if (unchecked->len > ROWS_NAMED)
        say("and %u more are unchecked; --format json lists all", unchecked->len - ROWS_NAMED);
    say_failures(comparison);
    if (comparison->refusal)
        say("%s", comparison->refusal);
    if (comparison->failures)
        return STATUS_REGRESSION;
    return comparison->refusal || (is_strict && unchecked->len) ? STATUS_FAILED : STATUS_DONE;
}

static int compare(const struct diff_options *options)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Catalog) catalog = catalog_new();
    g_autoptr(GArray) requests = output_requests(options->output, &error);
    g_autoptr(GPtrArray) destinations = requests ? open_destinations(requests, &error) : NULL;
    g_autoptr(GPtrArray) old = destinations ? load_side(SIDE_OLD, options, catalog, &error) : NULL;
    g_autoptr(GPtrArray) new = old ? load_side(SIDE_NEW, options, catalog, &error) : NULL;

    if (!new)
        return say_error(error);
    g_autoptr(Comparison) comparison = comparison_new((GPtrArray *[]){old, new}, options->request);
    g_autofree char *gap = diff_why_empty(comparison, options->style.weight);
    bool is_written = true;

    gate_apply(comparison);
    for (guint i = 0; i < requests->len; i++)
        is_written &= write_output(&g_array_index(requests, struct output_request, i),
                                   destinations->pdata[i], comparison, options->style);
    if (gap)
        say("warning: %s", gap);
    int status = say_outcome(comparison, options->style.is_strict);

    return status == STATUS_DONE && !is_written ? STATUS_FAILED : status;
}

int command_diff(int argc, char **argv)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    g_autoptr(GPtrArray) old = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    g_autoptr(GPtrArray) new = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    struct diff_options options = {.paths = {old, new},
                                   .output = output_options_new(),
                                   .names = names,
                                   .filter = REPLAY_EVERYTHING,
                                   .request = {.fail_above_percent = NAN, .tiny_ns = NAN}};

    parse_command_line(&diff_argp, argc, argv, &options);
    g_auto(GStrv) name_list = g_strv_builder_end(names);

    options.filter.names = name_list;
    int status = compare(&options);

    output_options_free(options.output);
    return status;
}
