#include "process/comm.h"

#include "process/process.h"
#include "process/procfs.h"

#include <string.h>

#define LONGEST (KP_NAME_BYTES - 1)

GArray *comm_globs_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct kp_comm_glob));
}

bool comm_is_cut(const char *text)
{
    return strcspn(text, "*") >= LONGEST && text[LONGEST + strspn(text + LONGEST, "*")];
}

bool comm_add_glob(GArray *globs, const char *text, GError **error)
{
    struct kp_comm_glob glob = {.end = 1};
    size_t length = comm_is_cut(text) ? LONGEST : strlen(text);

    if (!length)
        return fail(error, "the name is empty");
    if (globs->len == KP_MAX_COMM_GLOBS)
        return fail(error, "more than %d names were given; * and ? can join some",
                    KP_MAX_COMM_GLOBS);
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '*') {
            glob.stars |= glob.end;
            continue;
        }
        if (glob.end == 1 << LONGEST)
            return fail(error, "'%s' cannot match, since Linux keeps only a name's first %d bytes",
                        text, LONGEST);
        glob.end <<= 1;
        for (size_t byte = 0; byte < G_N_ELEMENTS(glob.entered_by); byte++)
            if (text[i] == '?' || (uint8_t)text[i] == byte)
                glob.entered_by[byte] |= glob.end;
    }
    g_array_append_val(globs, glob);
    return true;
}

bool comm_matches(const GArray *globs, const char *name)
{
    struct kp_comm comm = {0};

    g_strlcpy(comm.text, name, sizeof(comm.text));
    for (guint i = 0; i < globs->len; i++)
        if (kp_comm_matches(&g_array_index(globs, struct kp_comm_glob, i), &comm))
            return true;
    return false;
}

bool comm_matches_process(const GArray *globs, pid_t pid)
{
    g_autofree char *name = procfs_name(pid);

    return comm_matches(globs, name) && process_live_thread(pid);
}
