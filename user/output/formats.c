#include "output/format.h"

#include <string.h>

static const struct format formats[] = {
    {{"text", "txt"}, ".txt", .write = write_text},
    {{"json"}, ".json", .write = write_json},
    {{"chrome-trace", "chrome", "trace"}, ".trace.json", .start = start_trace},
    {{"flamegraph", "flame", "folded"}, ".folded", .write = write_folded},
    {{"html"}, ".html", .has_timeline = true, .write = write_html},
    {{"svg"}, ".svg", .write = write_svg},
    {{"pprof"}, ".pb.gz", .is_binary = true, .write = write_pprof},
    {{"csv"}, ".csv", .write = write_csv},
    {{"kprof", "recording"}, ".kprof", .is_binary = true, .start_at_path = start_recording},
};

const struct format *format_named(const char *name)
{
    g_autofree char *wanted = g_strdelimit(g_ascii_strdown(name, -1), "_", '-');

    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        for (size_t alias = 0; alias < G_N_ELEMENTS(formats[i].names); alias++)
            if (g_strcmp0(formats[i].names[alias], wanted) == 0)
                return &formats[i];
    return NULL;
}

const struct format *format_of_path(const char *path)
{
    g_autofree char *lower = g_ascii_strdown(path, -1);
    const struct format *best = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        if (g_str_has_suffix(lower, formats[i].ending) &&
            (!best || strlen(formats[i].ending) > strlen(best->ending)))
            best = &formats[i];
    return best;
}

char *format_list(bool by_ending)
{
    GString *list = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        g_string_append_printf(list, "%s%s", i ? ", " : "",
                               by_ending ? formats[i].ending : formats[i].names[0]);
    return g_string_free(list, FALSE);
}
