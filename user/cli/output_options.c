#include "cli/output_options.h"

#include "cli/messages.h"
#include "cli/values.h"
#include "output/destination.h"

#include <string.h>

#define CALLS_MAX UINT64_C(1000000000000)
#define KEEP_MAX 1000000
#define PART_NS_MIN (100 * NS_PER_MS)
#define PART_BYTES_MIN 200000 /* an empty recording has nearly that */

enum option_key {
    OPTION_FORMAT = 0x500,
    OPTION_WEIGHT,
    OPTION_DETAILED,
    OPTION_INTERPRETER_FRAMES,
    OPTION_BY,
    OPTION_SLOW,
    OPTION_BOTTLENECK,
    OPTION_WARMUP,
    OPTION_ITERATIONS,
    OPTION_MIN_DURATION,
    OPTION_LINES,
    OPTION_NO_INLINE,
    OPTION_SYMBOLS,
    OPTION_ONLY_SLOW,
    OPTION_ROTATE,
    OPTION_KEEP,
};

static const struct argp_option option_table[] = {
    {NULL, 0, NULL, 0, "Output:", 0},
    {"output", 'o', "FILE", 0, "Also write FILE, in the format of its ending; repeatable", 0},
    {"format", OPTION_FORMAT, "NAME", 0,
     "The format of standard output, or of a FILE whose ending names none", 0},
    {"weight", OPTION_WEIGHT, "WHAT", 0, "A stack's width: " WEIGHT_WORDS, 0},
    {"detailed", OPTION_DETAILED, NULL, 0, "Every row and statistic, and single calls", 0},
    {"interpreter-frames", OPTION_INTERPRETER_FRAMES, NULL, 0, INTERPRETER_FRAMES_HELP, 0},
    {"by", OPTION_BY, "WHAT", 0,
     "Split rows by process, thread, device, shape, tag, caller (in the program's own code) or "
     "operator (PyTorch's); repeatable",
     0},
    {"slow", OPTION_SLOW, "TIME", 0, "Count calls above TIME as slow (100ms)", 0},
    {"only-slow", OPTION_ONLY_SLOW, NULL, 0,
     "Record single calls only above --slow; the rest keep their counts, sums and percentiles", 0},
    {"bottleneck", OPTION_BOTTLENECK, "TIME", 0, "A mean above TIME is a bottleneck (50ms)", 0},
    {"warmup", OPTION_WARMUP, "N", 0, "Leave out each operation's first N calls", 0},
    {"iterations", OPTION_ITERATIONS, "N", 0,
     "Keep N calls of each operation, and stop once all have them", 0},
    {"min-duration", OPTION_MIN_DURATION, "TIME", 0,
     "Leave shorter calls out of the timeline and samples", 0},
    {"lines", OPTION_LINES, NULL, 0, "Give native frames their file and line", 0},
    {"no-inline", OPTION_NO_INLINE, NULL, 0, "Give inlined functions no frames", 0},
    {"symbols", OPTION_SYMBOLS, "PATH", 0,
     "Look for debug information in this file or folder too; repeatable", 0},
    {0},
};

static const struct argp_option rotation_table[] = {
    {"rotate", OPTION_ROTATE, "TIME|SIZE", 0,
     "Write -o run.kprof as run.0001.kprof and so on, each whole by itself, such as every 1h or "
     "500MB",
     0},
    {"keep", OPTION_KEEP, "N", 0,
     "Keep only the newest N finished parts, counting those of earlier runs", 0},
    {0},
};

struct output_options *output_options_new(void)
{
    struct output_options *options = g_new0(struct output_options, 1);

    options->paths = g_ptr_array_new_with_free_func(g_free);
    options->symbols = g_ptr_array_new_null_terminated(1, g_free, TRUE);
    options->model = MODEL_DEFAULTS;
    return options;
}

void output_options_free(struct output_options *options)
{
    if (!options)
        return;
    g_ptr_array_unref(options->paths);
    g_ptr_array_unref(options->symbols);
    g_free(options);
}

struct model_options *output_options_model(struct output_options *options)
{
    return &options->model;
}

uint64_t output_options_recorded_above_ns(const struct output_options *options)
{
    return options->only_slow ? options->model.slow_ns : 0;
}

void output_options_announce_parts(struct output_options *options)
{
    options->rotation.say = say;
}

void output_options_prefer_processes(struct output_options *options)
{
    if (!options->model.splits)
        options->model.splits = SPLIT_PROCESS;
}

bool output_options_weigh_waits(const struct output_options *options)
{
    return weight_has_waits(options->weight);
}

static const struct format *format_value(const char *text)
{
    const struct format *format = format_named(text);

    if (!format)
        refuse_usage("--format: unknown format '%s'; choose from %s", text, format_list(false));
    return format;
}

enum weight weight_value(const char *text)
{
    for (enum weight weight = WEIGHT_TIME; weight <= WEIGHT_WALL; weight++)
        if (g_ascii_strcasecmp(text, weight_name(weight)) == 0)
            return weight;
    refuse_usage("--weight: unknown weight '%s'; choose from " WEIGHT_WORDS, text);
}

static unsigned split_value(const char *text)
{
    static const struct {
        const char *names[4];
        enum split split;
    } splits[] = {
        {{"process", "processes", "pid"}, SPLIT_PROCESS},
        {{"thread", "threads", "tid"}, SPLIT_THREAD},
        {{"device", "devices", "gpu"}, SPLIT_DEVICE},
        {{"shape", "shapes", "size"}, SPLIT_SHAPE},
        {{"tag", "tags"}, SPLIT_TAG},
        {{"caller", "callers"}, SPLIT_CALLER},
        {{"operator", "operators", "op"}, SPLIT_OPERATOR},
    };
    g_autofree char *word = g_strstrip(g_ascii_strdown(text, -1));

    for (size_t i = 0; i < G_N_ELEMENTS(splits); i++)
        if (g_strv_contains(splits[i].names, word))
            return splits[i].split;
    refuse_usage("--by: cannot split by '%s'; choose from process, thread, shape, tag, device, "
                 "caller, operator",
                 text);
}

unsigned splits_value(const char *text)
{
    g_auto(GStrv) words = g_strsplit(text, ",", -1);
    unsigned splits = words[0] ? 0 : split_value(text);

    for (char **word = words; *word; word++)
        splits |= split_value(*word);
    return splits;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct output_options *options = state->input;

    switch (key) {
    case 'o':
        g_ptr_array_add(options->paths, g_strdup(text));
        break;
    case OPTION_FORMAT:
        options->format = format_value(text);
        break;
    case OPTION_WEIGHT:
        options->weight = weight_value(text);
        break;
    case OPTION_DETAILED:
        options->model.detailed = true;
        break;
    case OPTION_INTERPRETER_FRAMES:
        options->model.interpreter_frames = true;
        break;
    case OPTION_BY:
        options->model.splits |= splits_value(text);
        break;
    case OPTION_SLOW:
        options->model.slow_ns = time_value("--slow", text);
        break;
    case OPTION_ONLY_SLOW:
        options->only_slow = true;
        break;
    case OPTION_BOTTLENECK:
        options->model.bottleneck_ns = time_value("--bottleneck", text);
        break;
    case OPTION_WARMUP:
        options->model.warmup = count_value("--warmup", text, 0, CALLS_MAX);
        break;
    case OPTION_ITERATIONS:
        options->model.iterations = count_value("--iterations", text, 1, CALLS_MAX);
        break;
    case OPTION_LINES:
        options->model.lines = true;
        break;
    case OPTION_NO_INLINE:
        options->model.no_inline = true;
        break;
    case OPTION_SYMBOLS:
        if (!g_file_test(text, G_FILE_TEST_EXISTS))
            refuse_usage("--symbols %s: there is no such file or folder", text);
        g_ptr_array_add(options->symbols, g_strdup(text));
        break;
    case OPTION_MIN_DURATION:
        options->model.min_duration_ns = time_value("--min-duration", text);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

/* argp frees what this returns, unless that is `text` itself. */
static char *complete_help(int key, const char *text, G_GNUC_UNUSED void *input)
{
    if (key != 'o' && key != OPTION_FORMAT)
        return (char *)text;
    g_autofree char *choices = format_list(key == 'o');
    return g_strdup_printf("%s: %s", text, choices);
}

const struct argp output_argp = {option_table, parse_option, .help_filter = complete_help};

static void take_rotation(struct rotation_options *rotation, const char *text)
{
    if (is_size_value(text, &rotation->bytes)) {
        if (rotation->bytes < PART_BYTES_MIN)
            refuse_usage("--rotate: '%s' is too small for a recording; give at least 200kB", text);
        return;
    }
    rotation->every_ns = time_value("--rotate (a size is written like 500MB)", text);
    if (rotation->every_ns < PART_NS_MIN)
        refuse_usage("--rotate: '%s' is too short; give at least 100ms", text);
}

static error_t parse_rotation(int key, char *text, struct argp_state *state)
{
    struct output_options *options = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = options;
        break;
    case OPTION_ROTATE:
        take_rotation(&options->rotation, text);
        break;
    case OPTION_KEEP:
        options->rotation.keep = count_value("--keep", text, 1, KEEP_MAX);
        break;
    case ARGP_KEY_END:
        if (options->rotation.keep && !rotation_is_on(&options->rotation))
            refuse_usage("--keep counts the parts of a recording; add --rotate TIME or SIZE");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp live_output_argp = {rotation_table, parse_rotation,
                                      .children =
                                          (const struct argp_child[]){{.argp = &output_argp}, {0}}};

GArray *output_requests(const struct output_options *options, GError **error)
{
    g_autoptr(GArray) requests = g_array_new(FALSE, FALSE, sizeof(struct output_request));
    const struct format *text = format_named("text");
    const struct format *given = options->format ? options->format : text;
    struct output_request standard = {"-", given};
    bool is_stdout_named = false;

    for (guint i = 0; i < options->paths->len; i++) {
        struct output_request request = {options->paths->pdata[i], NULL};

        request.format = format_of_path(request.path);
        if (!request.format && !options->format && !path_is_stream(request.path)) {
            g_autofree char *endings = format_list(true);

            fail_usage(error, "-o %s: unknown format; end the name in one of %s, or add --format",
                       request.path, endings);
            return NULL;
        }
        if (!request.format && !is_stdout_named)
            standard.format = text;
        request.format = request.format ? request.format : given;
        if (path_is_stdout(request.path)) {
            standard.format = request.format;
            is_stdout_named = true;
        } else {
            g_array_append_val(requests, request);
        }
    }
    g_array_append_val(requests, standard);
    return g_steal_pointer(&requests);
}

bool output_options_reserve_stdout(const struct output_options *options)
{
    g_autoptr(GArray) requests = output_requests(options, NULL);

    return requests && g_array_index(requests, struct output_request, requests->len - 1).format !=
                           format_named("text");
}
