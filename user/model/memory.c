#include "model/memory.h"

struct memory memory_new(void)
{
    return (struct memory){.live = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
}

void memory_clear(struct memory *memory)
{
    g_hash_table_unref(memory->live);
}

static uint64_t live_after(uint64_t live, const struct memory_event *event)
{
    live += event->allocated_bytes;
    return live - MIN(live, event->freed_bytes);
}

void memory_use_add(struct memory_use *use, const struct memory_event *event)
{
    use->is_measured = true;
    use->allocations += event->allocations;
    use->allocated_bytes += event->allocated_bytes;
    use->live_bytes = live_after(use->live_bytes, event);
    use->peak_bytes = MAX(use->peak_bytes, use->live_bytes);
}

/*
 * What a process held is given back only once another one allocates, so that the report on a
 * single program shows what it had not freed at its exit.
 */
static void release_exited(struct memory *memory)
{
    const uint64_t *live = g_hash_table_lookup(memory->live, GUINT_TO_POINTER(memory->exited));

    for (int space = 0; live && space <= MEMORY_HEAP; space++)
        memory->use[space].live_bytes -= MIN(memory->use[space].live_bytes, live[space]);
    g_hash_table_remove(memory->live, GUINT_TO_POINTER(memory->exited));
    memory->exited = 0;
}

static void add(struct memory *memory, const struct event *event)
{
    uint64_t *live = g_hash_table_lookup(memory->live, GUINT_TO_POINTER(event->process));

    if (!live) {
        live = g_new0(uint64_t, MEMORY_HEAP + 1);
        g_hash_table_insert(memory->live, GUINT_TO_POINTER(event->process), live);
    }
    live[event->memory.space] = live_after(live[event->memory.space], &event->memory);
    if (memory->exited && memory->exited != event->process)
        release_exited(memory);
    memory_use_add(&memory->use[event->memory.space], &event->memory);
}

void memory_accept(struct memory *memory, const struct event *event)
{
    if (event->type == EVENT_MEMORY) {
        add(memory, event);
    } else if (event->type == EVENT_RESET) {
        for (struct memory_use *use = memory->use; use <= &memory->use[MEMORY_HEAP]; use++) {
            use->allocations = use->allocated_bytes = 0;
            use->peak_bytes = use->live_bytes;
        }
    } else if (event->type == EVENT_PROCESS_EXIT && event->process != memory->exited &&
               g_hash_table_contains(memory->live, GUINT_TO_POINTER(event->process))) {
        if (memory->exited)
            release_exited(memory);
        memory->exited = event->process;
    }
}
