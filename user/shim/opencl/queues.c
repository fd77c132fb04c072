/*
 * Timestamps need a queue that was made with profiling on, and a listener may come at any time. So
 * every queue gets that flag, and wherever the program could see it, it sees what it asked for.
 */
#include "shim/opencl/pending.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define MAX_LIST 32 /* a longer list of properties is passed on as it is */

struct queue {
    cl_command_queue handle;
    const char *device_name;
    bool hides_profiling;
    size_t list_length; /* the program's own list, with its final 0; 0 if it gave none */
    cl_queue_properties list[MAX_LIST];
};

static struct {
    pthread_mutex_t lock;
    void *by_handle;    /* these two are trees of search.h */
    void *device_names; /* never freed, so that a record can point at one */
    atomic_bool hides_any;
} queues = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int compare_queues(const void *one, const void *other)
{
    uintptr_t first = (uintptr_t)((const struct queue *)one)->handle;
    uintptr_t second = (uintptr_t)((const struct queue *)other)->handle;

    return (first > second) - (first < second);
}

static int compare_names(const void *one, const void *other)
{
    return strcmp(one, other);
}

/* With the lock held. */
static struct queue *find(cl_command_queue handle)
{
    struct queue **node = tfind(&handle, &queues.by_handle, compare_queues);

    return node ? *node : NULL;
}

static struct queue copy_of(cl_command_queue handle)
{
    pthread_mutex_lock(&queues.lock);
    const struct queue *known = find(handle);
    struct queue copy = known ? *known : (struct queue){0};
    pthread_mutex_unlock(&queues.lock);
    return copy;
}

const char *queue_device_name(cl_command_queue queue)
{
    return copy_of(queue).device_name;
}

static void forget(cl_command_queue handle)
{
    pthread_mutex_lock(&queues.lock);
    struct queue *known = find(handle);
    if (known)
        tdelete(known, &queues.by_handle, compare_queues);
    pthread_mutex_unlock(&queues.lock);
    free(known);
}

/* With the lock held. */
static const char *intern(const char *name)
{
    char *copy = strdup(name);
    char **node = copy ? tsearch(copy, &queues.device_names, compare_names) : NULL;

    if (!node || *node != copy)
        free(copy);
    return node ? *node : NULL;
}

static cl_command_queue remember(const struct queue *queue, cl_device_id device)
{
    struct queue *kept = queue->handle ? malloc(sizeof(*kept)) : NULL;
    char name[256] = "";

    forget(queue->handle);
    if (!kept)
        return queue->handle;
    *kept = *queue;
    next.clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof(name) - 1, name, NULL);
    if (queue->hides_profiling)
        queues.hides_any = true;
    pthread_mutex_lock(&queues.lock);
    kept->device_name = intern(name);
    if (!tsearch(kept, &queues.by_handle, compare_queues))
        free(kept);
    pthread_mutex_unlock(&queues.lock);
    return queue->handle;
}

static cl_command_queue create(cl_context context, cl_device_id device,
                               cl_command_queue_properties properties, cl_int *status)
{
    struct queue queue = {0};

    if (!(properties & CL_QUEUE_PROFILING_ENABLE))
        queue.handle = next.clCreateCommandQueue(context, device,
                                                 properties | CL_QUEUE_PROFILING_ENABLE, status);
    queue.hides_profiling = queue.handle != NULL;
    if (!queue.handle)
        queue.handle = next.clCreateCommandQueue(context, device, properties, status);
    return remember(&queue, device);
}

/* Keeps the list in `queue`, and writes it with profiling to `changed`. False: leave it alone. */
static bool add_profiling(const cl_queue_properties *list, struct queue *queue,
                          cl_queue_properties *changed)
{
    size_t length = 0;
    size_t flags_at = 0;

    for (; list && list[length]; length += 2) {
        if (length + 2 >= MAX_LIST)
            return false;
        if (list[length] == CL_QUEUE_PROPERTIES)
            flags_at = length + 1;
        queue->list[length] = changed[length] = list[length];
        queue->list[length + 1] = changed[length + 1] = list[length + 1];
    }
    queue->list_length = list ? length + 1 : 0;
    if (!flags_at) {
        changed[length] = CL_QUEUE_PROPERTIES;
        flags_at = length + 1;
    }
    if (changed[flags_at] & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE))
        return false;
    changed[flags_at] |= CL_QUEUE_PROFILING_ENABLE;
    return true;
}

static cl_command_queue create_by(cl_api_clCreateCommandQueueWithProperties maker,
                                  cl_context context, cl_device_id device,
                                  const cl_queue_properties *list, cl_int *status)
{
    cl_queue_properties changed[MAX_LIST + 2] = {0};
    struct queue queue = {0};

    if (add_profiling(list, &queue, changed))
        queue.handle = maker(context, device, changed, status);
    queue.hides_profiling = queue.handle != NULL;
    if (!queue.handle)
        queue.handle = maker(context, device, list, status);
    return remember(&queue, device);
}

static cl_command_queue create_with_list(cl_context context, cl_device_id device,
                                         const cl_queue_properties *list, cl_int *status)
{
    return create_by(next.clCreateCommandQueueWithProperties, context, device, list, status);
}

#define EXTENSION "clCreateCommandQueueWithPropertiesKHR"

static cl_command_queue create_by_extension(cl_context context, cl_device_id device,
                                            const cl_queue_properties *list, cl_int *status)
{
    cl_platform_id platform = NULL;

    next.clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(platform), &platform, NULL);
    void *maker =
        platform ? next.clGetExtensionFunctionAddressForPlatform(platform, EXTENSION) : NULL;
    if (maker)
        return create_by(maker, context, device, list, status);
    if (status)
        *status = CL_INVALID_DEVICE;
    return NULL;
}

/* A queue made behind our back could have the address of one whose flag we hid. */
static void *get_extension(cl_platform_id platform, const char *name)
{
    void *function = next.clGetExtensionFunctionAddressForPlatform(platform, name);

    return function && strcmp(name, EXTENSION) == 0 ? (void *)create_by_extension : function;
}

/* Where events keep the queue beyond this, its entry stays until the address is used again. */
static cl_int release(cl_command_queue queue)
{
    cl_uint references = 0;

    pending_waited();
    next.clGetCommandQueueInfo(queue, CL_QUEUE_REFERENCE_COUNT, sizeof(references), &references,
                               NULL);
    if (references == 1)
        forget(queue);
    return next.clReleaseCommandQueue(queue);
}

static cl_int get_info(cl_command_queue handle, cl_command_queue_info name, size_t size,
                       void *value, size_t *size_out)
{
    if (name != CL_QUEUE_PROPERTIES && name != CL_QUEUE_PROPERTIES_ARRAY)
        return next.clGetCommandQueueInfo(handle, name, size, value, size_out);
    struct queue queue = copy_of(handle);
    size_t list_size = 0;
    if (queue.hides_profiling && name == CL_QUEUE_PROPERTIES_ARRAY &&
        next.clGetCommandQueueInfo(handle, name, 0, NULL, &list_size) == CL_SUCCESS && list_size)
        return answer_query(queue.list, queue.list_length * sizeof(queue.list[0]), size, value,
                            size_out);
    cl_int status = next.clGetCommandQueueInfo(handle, name, size, value, size_out);
    if (queue.hides_profiling && name == CL_QUEUE_PROPERTIES && status == CL_SUCCESS && value)
        *(cl_command_queue_properties *)value &= ~CL_QUEUE_PROFILING_ENABLE;
    return status;
}

/* OpenCL 1.0 only. Once the program has set the flag either way, it is the program's. */
static cl_int set_property(cl_command_queue handle, cl_command_queue_properties properties,
                           cl_bool enable, cl_command_queue_properties *old)
{
    cl_int status = next.clSetCommandQueueProperty(handle, properties, enable, old);

    pthread_mutex_lock(&queues.lock);
    struct queue *queue = status == CL_SUCCESS ? find(handle) : NULL;
    if (queue && queue->hides_profiling && old)
        *old &= ~CL_QUEUE_PROFILING_ENABLE;
    if (queue && (properties & CL_QUEUE_PROFILING_ENABLE))
        queue->hides_profiling = false;
    pthread_mutex_unlock(&queues.lock);
    return status;
}

static cl_int get_profiling_info(cl_event event, cl_profiling_info name, size_t size, void *value,
                                 size_t *size_out)
{
    cl_command_queue queue = NULL;

    if (queues.hides_any)
        next.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(queue), &queue, NULL);
    if (queue && copy_of(queue).hides_profiling)
        return CL_PROFILING_INFO_NOT_AVAILABLE;
    return next.clGetEventProfilingInfo(event, name, size, value, size_out);
}

static void in_child(void)
{
    pthread_mutex_init(&queues.lock, NULL);
}

void queues_install(cl_icd_dispatch *table)
{
    pthread_atfork(NULL, NULL, in_child);
    table->clCreateCommandQueue = create;
    table->clCreateCommandQueueWithProperties = create_with_list;
    table->clGetExtensionFunctionAddressForPlatform = get_extension;
    table->clReleaseCommandQueue = release;
    table->clGetCommandQueueInfo = get_info;
    table->clSetCommandQueueProperty = set_property;
    table->clGetEventProfilingInfo = get_profiling_info;
}
