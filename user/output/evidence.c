#include "output/evidence.h"

static char *pointer_into(const char *path, GArray *items, const void *item)
{
    for (size_t i = 0; items && i < items->len; i++)
        if (items->data + i * g_array_get_element_size(items) == item)
            return g_strdup_printf("%s/%zu", path, i);
    return NULL;
}

char *evidence_pointer(const struct report *report, const void *item)
{
    const struct {
        const char *path;
        GArray *items;
    } lists[] = {
        {"/devices", report->devices},
        {"/caches", report->caches},
        {"/threads", report->threads},
        {"/waits", report->waits},
        {"/slowest_calls", report->slowest_calls},
        {"/cpu/functions", report->hot_functions},
        {"/cpu/python_functions", report->hot_python},
    };
    char *pointer = NULL;
    guint row;

    if (g_ptr_array_find(report->rows, item, &row))
        return g_strdup_printf("/operations/%u", row);
    for (size_t i = 0; !pointer && i < G_N_ELEMENTS(lists); i++)
        pointer = pointer_into(lists[i].path, lists[i].items, item);
    for (guint i = 0; !pointer && i < report->devices->len; i++) {
        g_autofree char *path = g_strdup_printf("/devices/%u/idle", i);

        pointer =
            pointer_into(path, g_array_index(report->devices, struct device_use, i).idle, item);
    }
    return pointer;
}
