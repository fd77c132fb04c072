/* `report`: recordings take the place of the probes, and the rest is as in a live run. */
#include "model/report.h"
#include "capture/features.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/names.h"
#include "cli/output_options.h"
#include "cli/outputs.h"
#include "cli/values.h"
#include "cli/window_options.h"
#include "store/replay.h"

#define NOT_GIVEN UINT64_MAX

enum {
    OPTION_NAME = 0x700,
    OPTION_PROCESS,
    OPTION_HOST,
};

struct report_options {
    struct output_options *output;
    struct replay_filter filter;
    GStrvBuilder *paths;
    GStrvBuilder *names;
    GStrvBuilder *processes;
    GStrvBuilder *hosts;
};

static const struct argp_option option_table[] = {
    {NULL, 0, NULL, 0, "Filters:", 1},
    {"name", OPTION_NAME, "GLOB", 0, "Only operations with this name; repeatable", 1},
    {"process", OPTION_PROCESS, "GLOB", 0, "Only processes with this name or id; repeatable", 1},
    {"host", OPTION_HOST, "GLOB", 0, "Only processes of this host; repeatable", 1},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct report_options *options = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = options->output;
        state->child_inputs[1] = &options->filter;
        break;
    case OPTION_NAME:
        g_strv_builder_add(options->names, text);
        break;
    case OPTION_PROCESS:
        g_strv_builder_add(options->processes, text);
        break;
    case OPTION_HOST:
        g_strv_builder_add(options->hosts, text);
        break;
    case ARGP_KEY_ARG:
        g_strv_builder_add(options->paths, text);
        break;
    case ARGP_KEY_NO_ARGS:
        refuse_usage("report needs a recording; make one with -o FILE.kprof");
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp report_argp = {
    .options = option_table,
    .parser = parse_option,
    .args_doc = "FILE.kprof...",
    .doc = "Make any output from recordings; several are merged. Needs no root.",
    .children = (const struct argp_child[]){{.argp = &output_argp, .group = 2},
                                            {.argp = &window_argp},
                                            {0}},
};

static void adopt_recorded_options(struct model_options *options, const struct replay *replay)
{
    uint64_t warmup;
    uint64_t iterations;

    if (!replay_recorded_options(replay, &warmup, &iterations) &&
        (options->warmup == NOT_GIVEN || options->iterations == NOT_GIVEN))
        say("the recordings differ in --warmup or --iterations, so only those given here apply");
    if (options->warmup == NOT_GIVEN)
        options->warmup = warmup;
    if (options->iterations == NOT_GIVEN)
        options->iterations = iterations;
}

/* Some formats have no place for warnings, and a cut-off recording must not pass for whole. */
static void say_warnings(const struct outputs *outputs, const struct output_options *options)
{
    bool lacks_text = output_options_reserve_stdout(options);

    if (!lacks_text && !weight_has_waits(options->weight))
        return;
    g_autoptr(Report) report = outputs_report(outputs, REPORT_TABLE);

    if (flames_why_empty(report, options->weight))
        say("warning: %s", flames_why_empty(report, options->weight));
    for (guint i = 0; lacks_text && i < report->warnings->len; i++)
        say("warning: %s", (const char *)report->warnings->pdata[i]);
}

static int make_report(char *const *paths, struct report_options *options)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Catalog) catalog = catalog_new();
    g_autoptr(Replay) replay = replay_open(paths, catalog, &error);

    if (!replay)
        return say_error(error);
    adopt_recorded_options(output_options_model(options->output), replay);
    struct outputs *outputs = outputs_open(options->output, catalog, &error);
    if (!outputs)
        return say_error(error);
    name_frames(catalog, options->output, NULL, NULL, NULL);
    bool is_done = replay_send(replay, &options->filter, outputs_sink(outputs), &error);
    if (is_done)
        say_warnings(outputs, options->output);
    is_done = is_done && outputs_finish(outputs);
    outputs_free(outputs);
    if (error)
        return say_error(error);
    return is_done ? STATUS_DONE : STATUS_FAILED;
}

int command_report(int argc, char **argv)
{
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    g_autoptr(GStrvBuilder) processes = g_strv_builder_new();
    g_autoptr(GStrvBuilder) hosts = g_strv_builder_new();
    struct report_options options = {
        output_options_new(), REPLAY_EVERYTHING, paths, names, processes, hosts};

    output_options_model(options.output)->warmup = NOT_GIVEN;
    output_options_model(options.output)->iterations = NOT_GIVEN;
    parse_command_line(&report_argp, argc, argv, &options);

    g_auto(GStrv) path_list = g_strv_builder_end(paths);
    g_auto(GStrv) name_list = options.filter.names = g_strv_builder_end(names);
    g_auto(GStrv) process_list = options.filter.processes = g_strv_builder_end(processes);
    g_auto(GStrv) host_list = options.filter.hosts = g_strv_builder_end(hosts);
    output_options_model(options.output)->is_narrowed = *name_list;
    raise_file_limit(); /* a fleet has more recordings than the usual soft limit of 1024 files */
    int status = make_report(path_list, &options);
    output_options_free(options.output);
    return status;
}
