/* The calls that queue work, and those after which work is known to have ended. */
#include "shim/opencl/pending.h"

#define KP_SHIM_SENDER
#include "kprof/shim.h"

#include <stdatomic.h>

KP_SHIM_SEMAPHORE(kprof_opencl, submit);

/* What a call says about its command. */
struct facts {
    cl_kernel kernel;
    cl_mem image; /* with the region of it that is moved */
    const size_t *region;
    cl_bool is_blocking;
};

static uint64_t image_bytes(cl_mem image, const size_t *region)
{
    size_t pixel = 0;

    next.clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof(pixel), &pixel, NULL);
    return (uint64_t)pixel * region[0] * region[1] * region[2];
}

static void submit(cl_command_queue queue, cl_event event, const struct facts *facts)
{
    static atomic_uint_fast64_t last_id;
    struct kp_shim_command record = {.id = ++last_id, .device = queue_device_name(queue)};
    char name[1024];

    if (facts->kernel &&
        !next.clGetKernelInfo(facts->kernel, CL_KERNEL_FUNCTION_NAME, sizeof(name), name, NULL)) {
        record.name = name;
        record.kernel = (uintptr_t)facts->kernel;
    }
    if (facts->image)
        record.bytes = image_bytes(facts->image, facts->region);
    KP_SHIM_SEND(kprof_opencl, submit, &record);
    pending_add(event, record.id);
}

/* `own` is the event that we asked for if the program wanted none; `event` is the program's. */
static cl_int enqueued(cl_int status, bool is_heard, cl_command_queue queue, cl_event own,
                       const cl_event *event, const struct facts *facts)
{
    if (status == CL_SUCCESS && is_heard && (own || (event && !next.clRetainEvent(*event))))
        submit(queue, own ? own : *event, facts);
    if (facts->is_blocking)
        pending_waited();
    else
        pending_poll();
    return status;
}

/* clang-format off */
#define LIST(...) __VA_ARGS__

/* Every such function starts with the queue, and ends with a wait list and an event. */
#define COMMAND(function, parameters, arguments, ...)                                              \
    static cl_int layer_##function(cl_command_queue queue, LIST parameters, cl_uint wait_count,    \
                                   const cl_event *wait_list, cl_event *event)                     \
    {                                                                                              \
        bool is_heard = KP_SHIM_IS_HEARD(kprof_opencl, submit);                                    \
        cl_event own = NULL;                                                                       \
        cl_int status = next.function(queue, LIST arguments, wait_count, wait_list,                \
                                      is_heard && !event ? &own : event);                          \
                                                                                                   \
        return enqueued(status, is_heard, queue, own, event, &(struct facts){__VA_ARGS__});        \
    }

#define SIZES const size_t *
#define PITCHES size_t row_1, size_t slice_1, size_t row_2, size_t slice_2

#define COMMANDS(X)                                                                                \
    X(clEnqueueNDRangeKernel,                                                                      \
      (cl_kernel kernel, cl_uint dimensions, SIZES offset, SIZES global, SIZES local),             \
      (kernel, dimensions, offset, global, local), .kernel = kernel)                               \
    X(clEnqueueTask, (cl_kernel kernel), (kernel), .kernel = kernel)                               \
    X(clEnqueueReadBuffer, (cl_mem from, cl_bool blocks, size_t offset, size_t size, void *to),    \
      (from, blocks, offset, size, to), .is_blocking = blocks)                                     \
    X(clEnqueueWriteBuffer,                                                                        \
      (cl_mem to, cl_bool blocks, size_t offset, size_t size, const void *from),                   \
      (to, blocks, offset, size, from), .is_blocking = blocks)                                     \
    X(clEnqueueCopyBuffer, (cl_mem from, cl_mem to, size_t start, size_t place, size_t size),      \
      (from, to, start, place, size), 0)                                                           \
    X(clEnqueueFillBuffer,                                                                         \
      (cl_mem to, const void *pattern, size_t pattern_size, size_t offset, size_t size),           \
      (to, pattern, pattern_size, offset, size), 0)                                                \
    X(clEnqueueReadBufferRect,                                                                     \
      (cl_mem from, cl_bool blocks, SIZES start, SIZES place, SIZES region, PITCHES, void *to),    \
      (from, blocks, start, place, region, row_1, slice_1, row_2, slice_2, to),                    \
      .is_blocking = blocks)                                                                       \
    X(clEnqueueWriteBufferRect,                                                                    \
      (cl_mem to, cl_bool blocks, SIZES place, SIZES start, SIZES region, PITCHES,                 \
       const void *from),                                                                          \
      (to, blocks, place, start, region, row_1, slice_1, row_2, slice_2, from),                    \
      .is_blocking = blocks)                                                                       \
    X(clEnqueueCopyBufferRect,                                                                     \
      (cl_mem from, cl_mem to, SIZES start, SIZES place, SIZES region, PITCHES),                   \
      (from, to, start, place, region, row_1, slice_1, row_2, slice_2), 0)                         \
    X(clEnqueueReadImage,                                                                          \
      (cl_mem from, cl_bool blocks, SIZES start, SIZES region, size_t row, size_t slice,           \
       void *to),                                                                                  \
      (from, blocks, start, region, row, slice, to),                                               \
      .image = from, .region = region, .is_blocking = blocks)                                      \
    X(clEnqueueWriteImage,                                                                         \
      (cl_mem to, cl_bool blocks, SIZES place, SIZES region, size_t row, size_t slice,             \
       const void *from),                                                                          \
      (to, blocks, place, region, row, slice, from),                                               \
      .image = to, .region = region, .is_blocking = blocks)                                        \
    X(clEnqueueCopyImage, (cl_mem from, cl_mem to, SIZES start, SIZES place, SIZES region),        \
      (from, to, start, place, region), .image = from, .region = region)                           \
    X(clEnqueueCopyImageToBuffer,                                                                  \
      (cl_mem from, cl_mem to, SIZES start, SIZES region, size_t place),                           \
      (from, to, start, region, place), .image = from, .region = region)                           \
    X(clEnqueueCopyBufferToImage,                                                                  \
      (cl_mem from, cl_mem to, size_t start, SIZES place, SIZES region),                           \
      (from, to, start, place, region), .image = to, .region = region)                             \
    X(clEnqueueFillImage, (cl_mem to, const void *colour, SIZES place, SIZES region),              \
      (to, colour, place, region), .image = to, .region = region)                                  \
    X(clEnqueueSVMMemcpy, (cl_bool blocks, void *to, const void *from, size_t size),               \
      (blocks, to, from, size), .is_blocking = blocks)                                             \
    X(clEnqueueSVMMemFill, (void *to, const void *pattern, size_t pattern_size, size_t size),      \
      (to, pattern, pattern_size, size), 0)

COMMANDS(COMMAND) /* NOLINT(readability-function-size) */

#define INSTALL(function, ...) table->function = layer_##function;
/* clang-format on */

static cl_int after_wait(cl_int status)
{
    pending_waited();
    return status;
}

static cl_int finish(cl_command_queue queue)
{
    return after_wait(next.clFinish(queue));
}

static cl_int wait_for_events(cl_uint count, const cl_event *events)
{
    return after_wait(next.clWaitForEvents(count, events));
}

/* An event of ours would keep the context, and put off its destructor callbacks. */
static cl_int release_context(cl_context context)
{
    pending_waited();
    return next.clReleaseContext(context);
}

static void *map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, cl_map_flags flags,
                        size_t offset, size_t size, cl_uint wait_count, const cl_event *wait_list,
                        cl_event *event, cl_int *status)
{
    void *memory = next.clEnqueueMapBuffer(queue, buffer, blocks, flags, offset, size, wait_count,
                                           wait_list, event, status);

    if (blocks)
        pending_waited();
    return memory;
}

static cl_int get_event_info(cl_event event, cl_event_info name, size_t size, void *value,
                             size_t *size_out)
{
    cl_int status = next.clGetEventInfo(event, name, size, value, size_out);

    if (status != CL_SUCCESS || !value)
        return status;
    if (name == CL_EVENT_REFERENCE_COUNT && pending_holds(event))
        --*(cl_uint *)value;
    else if (name == CL_EVENT_COMMAND_EXECUTION_STATUS && *(cl_int *)value <= CL_COMPLETE)
        pending_waited();
    return status;
}

void commands_install(cl_icd_dispatch *table)
{
    COMMANDS(INSTALL)
    table->clFinish = finish;
    table->clWaitForEvents = wait_for_events;
    table->clReleaseContext = release_context;
    table->clEnqueueMapBuffer = map_buffer;
    table->clGetEventInfo = get_event_info;
}
