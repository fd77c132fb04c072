#include "output/caption.h"

char *caption_title(const struct report *report)
{
    guint count = report->processes->len;

    if (!count)
        return g_strdup("no process");
    const struct process *first =
        catalog_process(report->catalog, g_array_index(report->processes, uint32_t, 0));

    if (count == 1)
        return g_strdup_printf("%s (pid %u)", first->name, first->pid);
    return g_strdup_printf("%s and %u more process%s", first->name, count - 1,
                           count > 2 ? "es" : "");
}

GStrv caption_notes(const struct report *report)
{
    g_autoptr(GStrvBuilder) notes = g_strv_builder_new();
    g_autofree char *losses = report_losses(report);

    if (losses)
        g_strv_builder_add(notes, losses);
    for (guint i = 0; i < report->warnings->len; i++)
        g_strv_builder_add(notes, report->warnings->pdata[i]);
    return g_strv_builder_end(notes);
}
