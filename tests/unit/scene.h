/* A run made of events, for tests of the model and its writers. */
#pragma once

#include "model/model.h"
#include "output/format.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#define US NS_PER_US
#define MS NS_PER_MS
#define SCENE_START_NS (1000 * NS_PER_S)
#define SCENE_WALL_CLOCK_NS (1700000000 * NS_PER_S)
#define SCENE_TID 42U

#define assert_near(value, expected)                                                               \
    assert_true(fabs((double)(value) - (double)(expected)) <= 1e-9 * fabs((double)(expected)))
#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("no \"%s\" in:\n%s", part, text);                                             \
    } while (0)

typedef struct scene {
    struct catalog *catalog;
    struct model *model;
    struct sink sink;
    uint32_t process;
    uint32_t queue;
    uint64_t now_ns;
    uint64_t last_command;
    struct report *report;
    char *text;
} Scene;

static inline void scene_free(struct scene *scene)
{
    free(scene->text);
    report_free(scene->report);
    model_free(scene->model);
    catalog_free(scene->catalog);
    g_free(scene);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scene, scene_free)

/* Unless the event says otherwise, it happens now, on the scene's thread. */
static inline void send(struct scene *scene, struct event event)
{
    event.process = event.process ? event.process : scene->process;
    event.tid = event.tid ? event.tid : SCENE_TID;
    event.time_ns = event.time_ns ? event.time_ns : scene->now_ns;
    sink_send(&scene->sink, &event);
}

static inline void begin_run(struct scene *scene)
{
    send(scene, (struct event){EVENT_START, .start = {SCENE_WALL_CLOCK_NS}});
    send(scene, (struct event){.type = EVENT_PROCESS});
}

static inline struct scene *scene_with(struct model_options options)
{
    struct scene *scene = g_new0(struct scene, 1);

    options.slow_ns = options.slow_ns ? options.slow_ns : MODEL_DEFAULTS.slow_ns;
    options.bottleneck_ns = MODEL_DEFAULTS.bottleneck_ns;
    scene->catalog = catalog_new();
    scene->model = model_new(scene->catalog, &options);
    scene->sink = model_sink(scene->model);
    scene->process =
        catalog_add_process(scene->catalog, &(struct process){"app", "here", .pid = 40});
    scene->queue =
        catalog_add_queue(scene->catalog, &(struct queue){"queue 1", "Card", scene->process, ""});
    scene->now_ns = SCENE_START_NS;
    begin_run(scene);
    return scene;
}

static inline struct scene *scene_new(void)
{
    return scene_with(MODEL_DEFAULTS);
}

static inline uint32_t label(struct scene *scene, const char *text)
{
    return catalog_add_label(scene->catalog, text);
}

static inline uint32_t named(struct scene *scene, enum operation_kind kind, const char *name)
{
    enum backend backend = kind <= KIND_MARKER ? BACKEND_CPU : BACKEND_OPENCL;

    return catalog_add_operation(scene->catalog,
                                 &(struct operation){name, .kind = kind, .backend = backend});
}

static inline uint32_t transfer(struct scene *scene, const char *name, enum direction direction)
{
    return catalog_add_operation(scene->catalog, &(struct operation){name, NULL, KIND_TRANSFER,
                                                                     BACKEND_OPENCL, direction, 0});
}

static inline uint32_t api(struct scene *scene, const char *name, enum api_role role)
{
    return catalog_add_operation(
        scene->catalog, &(struct operation){name, NULL, KIND_API, BACKEND_OPENCL, 0, role});
}

static inline uint32_t under(struct scene *scene, uint32_t parent, uint32_t operation)
{
    return catalog_add_path(scene->catalog, parent, operation);
}

/* Native frames, outermost first, with '|' between them. */
static inline uint32_t stack_of(struct scene *scene, const char *names)
{
    g_auto(GStrv) frames = g_strsplit(names, "|", -1);
    uint32_t stack = 0;

    for (char **name = frames; *name; name++) {
        struct frame frame = {*name, "/usr/bin/app", 0, .kind = FRAME_NATIVE};

        stack = catalog_add_stack(scene->catalog, stack, catalog_add_frame(scene->catalog, &frame));
    }
    return stack;
}

/* Sends a call that starts now, and lets its time pass. */
static inline void make_call(struct scene *scene, struct event event)
{
    event.type = EVENT_CALL;
    event.call.self_ns = event.call.self_ns ? event.call.self_ns : event.call.duration_ns;
    send(scene, event);
    scene->now_ns += event.call.duration_ns;
}

static inline void call(struct scene *scene, uint32_t operation, uint64_t ns)
{
    make_call(scene, (struct event){.operation = operation, .call = {ns}});
}

/* Makes a call of 10 µs, and returns the command's execution for the caller to send or not. */
static inline struct event enqueue(struct scene *scene, uint32_t operation, uint32_t flags,
                                   struct work work, uint64_t device_ns)
{
    struct event execution = {
        EVENT_DEVICE,
        .operation = operation,
        .time_ns = scene->now_ns + 10 * US,
        .device = {device_ns, scene->now_ns, work, ++scene->last_command, flags, scene->queue,
                   .source = SOURCE_DEVICE},
    };

    make_call(scene, (struct event){.operation = operation,
                                    .call = {10 * US, 0, work, scene->last_command, flags}});
    return execution;
}

/* A command that runs at once; its time passes. */
static inline void run(struct scene *scene, uint32_t operation, uint32_t flags, struct work work,
                       uint64_t device_ns)
{
    send(scene, enqueue(scene, operation, flags, work, device_ns));
    scene->now_ns += device_ns;
}

static inline const struct report *look(struct scene *scene)
{
    report_free(scene->report);
    scene->report = model_report(scene->model, scene->now_ns, REPORT_WHOLE);
    return scene->report;
}

static inline const struct row *row_titled(struct scene *scene, const char *title)
{
    const GPtrArray *rows = look(scene)->rows;

    for (guint i = 0; i < rows->len; i++)
        if (strcmp(((const struct row *)rows->pdata[i])->title, title) == 0)
            return rows->pdata[i];
    g_error("no row %s", title);
}

/* Valid until the next call. */
static inline const char *written(struct scene *scene, const char *format, enum weight weight)
{
    size_t size;

    free(scene->text);
    FILE *out = open_memstream(&scene->text, &size);
    assert_true(format_named(format)->write(out, look(scene),
                                            &(struct write_options){.weight = weight}, NULL));
    fclose(out);
    return scene->text;
}
