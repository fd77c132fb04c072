/*
 * The OpenCL shim: wrappers that send each call, and each command's device timestamps, through the
 * channel. They get in the way of the calls as a layer (layer.c), or else in the runtimes' own
 * tables (tables.c).
 *
 * It has no thread, and it never calls the runtime while it holds a lock,
 * since the runtime may call the program, and the program us.
 */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_layer.h>

#include "shim/common/sender.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define TABLE_ENTRIES (sizeof(cl_icd_dispatch) / sizeof(void *))
#define LIST(...) __VA_ARGS__

/* The answer of a clGet...Info function as a string to free, or NULL. */
#define ASK(size, function, ...)                                                                   \
    ({                                                                                             \
        char *answer_ = function(__VA_ARGS__, 0, NULL, size) ? NULL : calloc(1, *(size) + 1);      \
        if (answer_ && *(size))                                                                    \
            function(__VA_ARGS__, *(size), answer_, NULL);                                         \
        answer_;                                                                                   \
    })

/* For a tree of search.h whose entries begin with a handle. */
static inline int compare_handles(const void *one, const void *other)
{
    uintptr_t first = (uintptr_t) * (void *const *)one;
    uintptr_t second = (uintptr_t) * (void *const *)other;

    return (first > second) - (first < second);
}

/*
 * Threads that race may each run it. Before glibc 2.34, pthread_once is in libpthread, which may be
 * loaded for the runtime alone.
 */
static inline void once_or_more(atomic_bool *has_run, void (*run)(void))
{
    if (*has_run)
        return;
    run();
    *has_run = true;
}

/* The usual end of a clGet...Info function. */
static inline cl_int answer_query(const void *answer, size_t answer_size, size_t size, void *value,
                                  size_t *size_out)
{
    if (value && size < answer_size)
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, answer, answer_size);
    if (size_out)
        *size_out = answer_size;
    return CL_SUCCESS;
}

/*
 * next.c: where a wrapper passes its call on to: the next layer, or the runtime that owns the
 * handle. Never NULL once a wrapper can be called. Any handle will do, also NULL.
 */
const cl_icd_dispatch *next_of(const void *handle);

/* The table through which a loader calls a handle's runtime. */
cl_icd_dispatch *table_of(const void *handle);

/*
 * Keeps a copy of the first `count` functions of a table that is about to get our wrappers, or that
 * a layer passes on to. NULL if that table is known already, or if there is no room.
 */
const cl_icd_dispatch *next_add(const cl_icd_dispatch *table, size_t count);

bool next_is_known(void);

/* devices.c: the text (see sender_device) of a device's name and id. */
uint32_t device_text(const cl_icd_dispatch *next, cl_device_id device);

/*
 * kernels.c: the text of a kernel's name, with the identity of its program; or 0. The first never
 * touches the handle, which may be invalid.
 */
uint32_t kernel_known_name(cl_kernel kernel);
uint32_t kernel_name(const cl_icd_dispatch *next, cl_kernel kernel);

/*
 * programs.c: tells programs apart by their code and options. These are noted as a program is made
 * and built, since Intel's runtime answers no question about one that only its kernels still hold.
 * Never 0. Equal for equal programs, unless one is from before the shim and cannot be asked.
 */
uint64_t program_identity(const cl_icd_dispatch *next, cl_program handle);

/*
 * unified.c: the direction of a copy in Intel's unified shared memory, which only the runtime
 * knows. KP_SHIM_OTHER within the host, and where the runtime will not say.
 */
enum kp_shim_kind unified_copy_kind(const cl_icd_dispatch *next, cl_command_queue queue,
                                    const void *to, const void *from);
