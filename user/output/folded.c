#include "output/folded.h"

#include <inttypes.h>

static void write_line(const struct flame_line *line, void *out)
{
    g_autoptr(GString) text = g_string_new(NULL);

    flame_line_append_folded(text, line);
    fprintf(out, "%s %" PRIu64 "\n", text->str, line->weight);
}

bool write_folded(FILE *out, const struct report *report, const struct write_options *options,
                  G_GNUC_UNUSED GError **error)
{
    flames_walk(report, options->weight, write_line, out);
    return true;
}
