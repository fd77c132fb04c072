#include "model/frames.h"

#include "model/flames.h"
#include "model/plumbing.h"

#include <string.h>

/* More would push the Python frames out of the line. */
#define EXTENSION_FRAMES 2

static bool is_extension_function(const struct frame *frame)
{
    return is_extension_frame(frame) && !frame->is_inlined && frame->name[0] != '[' &&
           !strstr(frame->name, "+0x");
}

/* The index from which an extension's functions are among the innermost few. */
static guint innermost_of_extension(const struct frame *all, guint count)
{
    for (guint found = 0; count && all[count - 1].kind != FRAME_PYTHON && found < EXTENSION_FRAMES;)
        found += is_extension_function(&all[--count]);
    return count;
}

GArray *telling_frames(const struct catalog *catalog, uint32_t stack, uint32_t parent)
{
    GArray *frames = caller_frames(catalog, stack, parent);
    struct frame *all = (struct frame *)frames->data;
    guint extension = innermost_of_extension(all, frames->len);
    bool has_python = false;
    bool was_in_library = false;
    guint kept = 0;

    for (guint i = 0; i < frames->len; i++)
        has_python |= all[i].kind == FRAME_PYTHON;
    for (guint i = stack_start_depth(catalog, stack); i < frames->len; i++) {
        bool is_inner = was_in_library && is_in_c_library(&all[i]);
        bool is_under_python = has_python && all[i].kind == FRAME_NATIVE &&
                               (i < extension || !is_extension_function(&all[i]));

        was_in_library = is_in_c_library(&all[i]);
        if (!is_inner && !is_under_python && all[i].kind != FRAME_KERNEL)
            all[kept++] = all[i];
    }
    return kept ? g_array_set_size(frames, kept) : frames;
}

char *stack_in_a_line(const struct catalog *catalog, uint32_t stack, guint most_frames)
{
    g_autoptr(GArray) frames = telling_frames(catalog, stack, 0);
    GString *line = g_string_new(NULL);

    for (guint shown = 0; shown < MIN(frames->len, most_frames); shown++) {
        g_string_append(line, shown ? " ← " : "");
        frame_append_label(line, &g_array_index(frames, struct frame, frames->len - 1 - shown));
    }
    g_string_append(line, frames->len > most_frames ? " ← …" : "");
    return g_string_free(line, !frames->len);
}
