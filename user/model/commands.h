/*
 * The latest GPU commands, remembered from their call until their execution is reported. They also
 * tie an asynchronous library call, such as a GPU gemm, to the commands that it queued: it gets a
 * device time once every one of those has one, so that its work is never set against a part.
 */
#pragma once

#include "model/rows.h"

struct batch;

struct command {
    uint64_t id;
    struct tally *tally; /* NULL if --warmup or --iterations left the call out */
    uint64_t sample;     /* its number in the tally's samples */
    uint64_t called_ns;
    uint32_t process;
    uint32_t tid;
    uint64_t device_ns;
    uint32_t queue;
    enum time_source source; /* 0 until it has run */
    struct batch *batch;
};

struct commands {
    struct command *ring;
    uint64_t added;
    GHashTable *by_id;
};

struct commands commands_new(void);
void commands_clear(struct commands *commands);

struct command *commands_add(struct commands *commands, const struct event *call);
struct command *commands_find(const struct commands *commands, uint64_t id);

/* Both may give a library call's row its device time. */
void commands_executed(struct command *command, const struct device_event *device,
                       struct rows *rows);
void commands_adopt(struct commands *commands, const struct event *library_call,
                    struct tally *tally, struct rows *rows);
