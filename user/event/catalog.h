/*
 * The things that events refer to, each stored once under a small id. Ids count up from 1 in each
 * table; 0 means none. Entries never change or move, and an entry refers only to earlier ones.
 *
 * Every table has a limit, which keeps memory bounded. Past it the catalog_add_* call returns the
 * id of a stand-in named "[other]" (0 for stacks, paths, binaries and sources) and counts that
 * (limit_passed).
 *
 * All text is made printable on the way in (see text_printable), so a writer only has to escape
 * for its own format.
 */
#pragma once

#include "event/limit.h"
#include "event/stored_enum.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define OPERATION_KINDS(X)                                                                         \
    X(KIND_FUNCTION, 0, "function")                                                                \
    X(KIND_MARKER, 1, "marker")                                                                    \
    X(KIND_KERNEL, 2, "kernel")                                                                    \
    X(KIND_TRANSFER, 3, "transfer")                                                                \
    X(KIND_API, 4, "api")
enum operation_kind {
    OPERATION_KINDS(ENUM_VALUE)
};

#define BACKENDS(X)                                                                                \
    X(BACKEND_CPU, 0, "cpu")                                                                       \
    X(BACKEND_OPENCL, 1, "opencl")                                                                 \
    X(BACKEND_CUDA, 2, "cuda")
enum backend {
    BACKENDS(ENUM_VALUE)
};
#define BACKEND_COUNT ENUM_END(BACKENDS)

#define DIRECTIONS(X)                                                                              \
    X(DIRECTION_NONE, 0, NULL)                                                                     \
    X(DIRECTION_H2D, 1, "h2d")                                                                     \
    X(DIRECTION_D2H, 2, "d2h")                                                                     \
    X(DIRECTION_D2D, 3, "d2d")
enum direction {
    DIRECTIONS(ENUM_VALUE)
};
#define DIRECTION_COUNT ENUM_END(DIRECTIONS)

/* What a GPU API call is for, so that findings need to know no vendor's names. */
#define API_ROLES(X)                                                                               \
    X(ROLE_NONE, 0)                                                                                \
    X(ROLE_WAIT, 1)                                                                                \
    X(ROLE_BUILD, 2)                                                                               \
    X(ROLE_ALLOCATE, 3)                                                                            \
    X(ROLE_RELEASE, 4)                                                                             \
    X(ROLE_MAP, 5)
enum api_role {
    API_ROLES(ENUM_VALUE)
};

#define FRAME_KINDS(X)                                                                             \
    X(FRAME_NATIVE, 0)                                                                             \
    X(FRAME_PYTHON, 1)                                                                             \
    X(FRAME_MARKER, 2)                                                                             \
    X(FRAME_NOTE, 3)   /* no code: "[cut]" at the root of an incomplete stack */                   \
    X(FRAME_KERNEL, 4) /* of Linux */
enum frame_kind {
    FRAME_KINDS(ENUM_VALUE)
};

/* The object of the kernels of one name that were too many to keep apart. */
#define OTHER_VARIANTS "other variants"

struct operation {
    const char *name;
    /*
     * The file name of a function's program or library. For a kernel that has the name of an
     * earlier one, "variant 2" and so on. Else "".
     */
    const char *object;
    enum operation_kind kind;
    enum backend backend;
    enum direction direction;
    enum api_role role;
};

struct process {
    const char *name;
    const char *host;
    uint32_t pid;
    uint64_t first_seen_ns; /* tells apart two processes with one id */
    const char *container;  /* this and the next are "" if it has none */
    const char *unit;       /* systemd's */
};

/* What to show where there is room for only one of the two; or NULL. */
static inline const char *process_workload(const struct process *process)
{
    return process->container[0] ? process->container : process->unit[0] ? process->unit : NULL;
}

/* A program or library that frames lie in, with what it takes to find its symbols again. */
struct binary {
    const char *path;     /* as the target knows it */
    const char *build_id; /* in hex, or "" */
    uint64_t modified_ns; /* stands in for a build id; else 0 */
    uint64_t code_address;
    uint64_t code_bytes;
    uint64_t code_offset; /* in the file */
};

/*
 * In an event, a native frame is one address in a file, under the name of the symbol there. So two
 * frames of one function differ: compare them with frames_are_alike. A report's stacks have no
 * addresses, and have a frame for each inlined function too (shown_stacks.h).
 */
struct frame {
    const char *name;
    const char *file; /* a Python source file, or a native frame's object; else "" */
    uint32_t line;    /* 0 if unknown */
    enum frame_kind kind;

    uint64_t address; /* in the binary's own address space, inside the instruction; 0 for anywhere
                         in the function */
    uint32_t binary;  /* 0 if it has no address */

    /* Only in a report. */
    bool is_inlined;
    const char *source; /* with --lines, the source file of a native frame's `line`; or NULL */
};

/* Of two frames of the catalog: whether they differ in no more than their address. */
static inline bool frames_are_alike(const struct frame *one, const struct frame *other)
{
    return one->name == other->name && one->file == other->file && one->line == other->line &&
           one->kind == other->kind;
}

/* Whether no symbol covered it, so that it is called FILE+0xADDRESS. */
static inline bool frame_is_unnamed(const struct frame *frame)
{
    return g_str_has_prefix(frame->name, frame->file) &&
           g_str_has_prefix(frame->name + strlen(frame->file), "+0x");
}

/*
 * What debug information says of a frame's address. The function that holds it has no `caller`, and
 * each one that was inlined there has the one before. A frame's last source is its innermost.
 */
struct source {
    uint32_t caller;
    uint32_t frame;
    const char *name;
    const char *file; /* "" if unknown */
    uint32_t line;
};

/* A stack is its innermost frame and the stack of that frame's callers. */
struct stack {
    uint32_t callers;
    uint32_t frame;
};

/* A place in the tree of traced operations. */
struct path {
    uint32_t parent;
    uint32_t operation;
};

/* An OpenCL command queue or a CUDA stream. */
struct queue {
    const char *name;
    const char *device; /* "" if unknown */
    uint32_t process;
    /* Tells apart one host's devices of one name: a PCI address, a UUID or a position; or "". */
    const char *device_id;
};

enum catalog_table {
    TABLE_LABELS,
    TABLE_OPERATIONS,
    TABLE_PROCESSES,
    TABLE_BINARIES,
    TABLE_FRAMES,
    TABLE_SOURCES,
    TABLE_STACKS,
    TABLE_PATHS,
    TABLE_QUEUES,
    TABLE_COUNT,
};

struct catalog;

struct catalog *catalog_new(void);
void catalog_free(struct catalog *catalog);
typedef struct catalog Catalog;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Catalog, catalog_free)

/* These copy what they are given, read a NULL text as "", and give equal entries one id. */
uint32_t catalog_add_label(struct catalog *catalog, const char *text);
uint32_t catalog_add_operation(struct catalog *catalog, const struct operation *operation);
uint32_t catalog_add_process(struct catalog *catalog, const struct process *process);
uint32_t catalog_add_binary(struct catalog *catalog, const struct binary *binary);
uint32_t catalog_add_frame(struct catalog *catalog, const struct frame *frame);
uint32_t catalog_add_source(struct catalog *catalog, const struct source *source);
uint32_t catalog_add_stack(struct catalog *catalog, uint32_t callers, uint32_t frame);
uint32_t catalog_add_path(struct catalog *catalog, uint32_t parent, uint32_t operation);
uint32_t catalog_add_queue(struct catalog *catalog, const struct queue *queue);

/* Labels with limits of their own, so that no kind crowds out another. 0 for a warning past it. */
uint32_t catalog_add_thread_name(struct catalog *catalog, const char *text);
uint32_t catalog_add_warning(struct catalog *catalog, const char *text);
/* Under no limit: for the tool's own texts, and those that a recording or a caller has admitted. */
uint32_t catalog_keep_label(struct catalog *catalog, const char *text);

/* The id must be between 1 and catalog_size(). */
const char *catalog_label(const struct catalog *catalog, uint32_t id);
const struct operation *catalog_operation(const struct catalog *catalog, uint32_t id);
const struct process *catalog_process(const struct catalog *catalog, uint32_t id);
const struct binary *catalog_binary(const struct catalog *catalog, uint32_t id);
const struct frame *catalog_frame(const struct catalog *catalog, uint32_t id);
const struct source *catalog_source(const struct catalog *catalog, uint32_t id);
const struct stack *catalog_stack(const struct catalog *catalog, uint32_t id);
const struct path *catalog_path(const struct catalog *catalog, uint32_t id);
const struct queue *catalog_queue(const struct catalog *catalog, uint32_t id);
const void *catalog_entry_at(const struct catalog *catalog, enum catalog_table table, uint32_t id);

uint32_t catalog_size(const struct catalog *catalog, enum catalog_table table);

/* The frame's innermost source, or 0. */
uint32_t catalog_source_of(const struct catalog *catalog, uint32_t frame);

/* Addresses take many frames and stacks, and stop while half of the room is left for names. */
bool catalog_takes_addresses(struct catalog *catalog);

/*
 * For shown_stacks.c. What it works out is remembered here, and is no part of the catalog: it has
 * ids above all others, is in no catalog_size, and is never recorded.
 */
uint32_t catalog_derive_frame(const struct catalog *catalog, const struct frame *frame);
uint32_t catalog_derive_stack(const struct catalog *catalog, uint32_t callers, uint32_t frame);
/* A uint64_t for each stack, by id, under a key below 8. They are zeroed by a new source. */
GArray *catalog_stack_notes(const struct catalog *catalog, unsigned key);

/* Cheap enough for every call. The limit must outlive the catalog, which keeps the run's counts. */
void limit_passed(struct catalog *catalog, const struct limit *limit, uint64_t times);
/* The struct limit_count that are not yet in an event. */
GArray *catalog_limits(const struct catalog *catalog);

/* Whether it stands for the operations that came past the limit. */
bool is_stand_in(const struct operation *operation);

/* The stack's frame ids (uint32_t), outermost first. */
GArray *catalog_stack_frames(const struct catalog *catalog, uint32_t stack);

static inline bool is_later_variant(const struct operation *operation)
{
    return operation->kind == KIND_KERNEL && operation->object[0];
}

/* The words that JSON and the other outputs use; NULL for DIRECTION_NONE. */
const char *operation_kind_name(enum operation_kind kind);
const char *backend_name(enum backend backend);
const char *direction_name(enum direction direction);
