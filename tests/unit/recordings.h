/* What the tests of recordings share: a scratch folder, and made-up runs to store in it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "base/clock.h"
#include "output/format.h"
#include "store/replay.h"

#include <glib/gstdio.h>

#include <cmocka.h>

#define UPTIME_NS (1000 * NS_PER_S)
#define WALL_CLOCK_NS (1700000000 * NS_PER_S)

struct script {
    struct catalog *catalog;
    GArray *events;
    uint32_t process;
    uint64_t start_ns;
};

static inline int enter_scratch_folder(void **state)
{
    *state = g_dir_make_tmp("kprof-test-XXXXXX", NULL);
    return g_chdir(*state);
}

static inline int remove_scratch_folder(void **state)
{
    g_autofree char *path = *state;
    g_autoptr(GDir) folder = g_dir_open(".", 0, NULL);

    for (const char *name; (name = g_dir_read_name(folder));)
        g_unlink(name);
    return g_chdir("/") | g_rmdir(path);
}

#define scratch_test(test)                                                                         \
    cmocka_unit_test_setup_teardown(test, enter_scratch_folder, remove_scratch_folder)

/* The event's time counts from the script's start. */
static inline void script_add(struct script *script, struct event event)
{
    event.time_ns += script->start_ns;
    g_array_append_val(script->events, event);
}

/* A run that starts `delay_ns` after WALL_CLOCK_NS, on a host whose clock is its own. */
static inline struct script script_new(const char *host, uint64_t delay_ns)
{
    struct script script = {catalog_new(), g_array_new(FALSE, TRUE, sizeof(struct event)), 0,
                            UPTIME_NS + g_str_hash(host)};

    script.process =
        catalog_add_process(script.catalog, &(struct process){"app", host, 7, .first_seen_ns = 1});
    script_add(&script, (struct event){.type = EVENT_START, .start = {WALL_CLOCK_NS + delay_ns}});
    script_add(&script, (struct event){.type = EVENT_PROCESS, .process = script.process});
    return script;
}

static inline void script_clear(struct script *script)
{
    catalog_free(script->catalog);
    g_array_unref(script->events);
}

typedef struct script Script;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Script, script_clear)

static inline void script_call(struct script *script, const char *name, uint64_t at_ns,
                               uint64_t duration_ns)
{
    uint32_t operation = catalog_add_operation(script->catalog, &(struct operation){.name = name});

    script_add(script, (struct event){.type = EVENT_CALL,
                                      .process = script->process,
                                      .operation = operation,
                                      .tid = 7,
                                      .time_ns = at_ns,
                                      .call = {duration_ns, duration_ns}});
}

static inline void script_note(struct script *script, enum event_type type, uint64_t at_ns)
{
    script_add(script, (struct event){.type = type, .time_ns = at_ns});
}

static inline void script_play(const struct script *script, struct sink sink)
{
    for (guint i = 0; i < script->events->len; i++)
        sink_send(&sink, &g_array_index(script->events, struct event, i));
}

static inline struct stream script_begin_saving(const struct script *script, const char *path)
{
    struct stream stream;

    assert_true(
        start_recording(path, script->catalog, &(struct recording_options){0}, &stream, NULL));
    script_play(script, stream.sink);
    return stream;
}

static inline void script_save(const struct script *script, const char *path)
{
    struct stream stream = script_begin_saving(script, path);

    assert_true(stream.finish(stream.sink.self, &(struct report){0}, NULL));
}
