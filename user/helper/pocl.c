/*
 * A driver's submit(node, queue) calls one of two functions of libpocl, and the dynamic loader
 * gives it ours instead. The return address then lies in the function that we are looking for.
 */
#include "helper/helper.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define EVENT_WORDS 48
#define NODE_WORDS 256

/* Globals, since PoCL gives the two functions below no argument of ours. */
static void *library;
static _Thread_local struct {
    bool is_wanted;
    const void *queue;
    void *caller;
    size_t event_offset;
} watch;

/* In a marker's node, the command's type comes before the pointer to its event. */
static size_t event_offset_in(uintptr_t node, uintptr_t event)
{
    uintptr_t words[NODE_WORDS];
    size_t count = peek(node, words, sizeof(words)) / sizeof(uintptr_t);
    bool has_type = false;

    for (size_t i = 0; i < count; i++) {
        if (has_type && words[i] == event)
            return i * sizeof(uintptr_t);
        has_type = has_type || (uint32_t)words[i] == CL_COMMAND_MARKER;
    }
    return 0;
}

static void find_node(uintptr_t event)
{
    uintptr_t words[EVENT_WORDS];
    size_t count = peek(event, words, sizeof(words)) / sizeof(uintptr_t);
    size_t queue_at = 0;

    /* What comes before the queue, such as the context, is no node, but may lie next to one. */
    while (queue_at < count && words[queue_at] != (uintptr_t)watch.queue)
        queue_at++;
    for (size_t i = queue_at + 1; i < count && !watch.event_offset; i++)
        if (words[i] != event)
            watch.event_offset = event_offset_in(words[i], event);
}

__attribute__((visibility("default"))) void pocl_update_event_submitted(void *event)
{
    if (watch.is_wanted && !watch.caller)
        watch.caller = __builtin_return_address(0);
    if (watch.is_wanted && !watch.event_offset)
        find_node((uintptr_t)event);
    ((void (*)(void *))dlsym(library, __func__))(event);
}

__attribute__((visibility("default"))) void pocl_command_push(void *node, void *ready,
                                                              void *pending)
{
    if (watch.is_wanted && !watch.caller)
        watch.caller = __builtin_return_address(0);
    uintptr_t words[NODE_WORDS];
    size_t count =
        watch.is_wanted ? peek((uintptr_t)node, words, sizeof(words)) / sizeof(uintptr_t) : 0;
    /* The event is the one word of the node whose own words lead back to the node. */
    for (size_t i = 0; i < count && !watch.event_offset; i++)
        find_node(words[i]);
    ((void (*)(void *, void *, void *))dlsym(library, __func__))(node, ready, pending);
}

static void print_caller(void)
{
    /* The target's own, which PoCL has loaded: ours would need a recent glibc. */
    void *unwinder = dlopen("libgcc_s.so.1", RTLD_LAZY);
    char *(*enclosing_function)(void *) =
        unwinder ? dlsym(unwinder, "_Unwind_FindEnclosingFunction") : NULL;
    char *start = enclosing_function ? enclosing_function(watch.caller) : NULL;
    Dl_info file;

    if (!start || !dladdr(start, &file) || !strrchr(file.dli_fname, '/'))
        return;
    printf("[%s]\naddress=%td\nevent_offset=%zu\n", strrchr(file.dli_fname, '/') + 1,
           start - (char *)file.dli_fbase, watch.event_offset);
}

void print_pocl_driver(void *runtime, const cl_icd_dispatch *cl, cl_device_id device)
{
    library = runtime;
    if (!dlsym(runtime, "pocl_update_event_submitted"))
        return;
    cl_context context = cl->clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = context ? cl->clCreateCommandQueue(context, device, 0, NULL) : NULL;
    if (!queue)
        return;
    memset(&watch, 0, sizeof(watch));
    watch.queue = queue;
    watch.is_wanted = true;
    cl->clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL);
    watch.is_wanted = false;
    cl->clFinish(queue);
    if (watch.caller && watch.event_offset)
        print_caller();
}
