#include "peak/rig.h"

#include <string.h>

/* Several times the largest caches, and a power of two, as every count below. */
#define LARGEST_BUFFER (UINT64_C(512) << 20)
#define SMALLEST_BUFFER (UINT64_C(1) << 20)
#define LARGEST_GROUP 256
#define WIDEST 16
#define READS_PER_ITEM 16
#define MULTIPLY_ADDS_PER_ITEM 2048
#define ITEMS_PER_COMPUTE_UNIT (UINT64_C(1) << 17)

static const char kernel_source[] = {
#include "peak/kernels.cl.inc"
};

struct rig {
    const struct loader *cl;
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    uint64_t size;
    uint64_t compute_items;
    cl_mem input;
    cl_mem output;
    cl_mem pinned_buffer;
    float *pinned;
    float *pageable;
    cl_program programs[WIDEST + 1]; /* by width */
};

static bool succeeded(cl_int status, const char *what, GError **error)
{
    return status == CL_SUCCESS || fail(error, "cannot %s (OpenCL error %d)", what, status);
}

static void choose_sizes(struct rig *rig)
{
    const struct loader *cl = rig->cl;
    cl_ulong allocation = 0;
    cl_ulong memory = 0;
    cl_uint units = 1;

    cl->clGetDeviceInfo(rig->device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof(allocation), &allocation,
                        NULL);
    cl->clGetDeviceInfo(rig->device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof(memory), &memory, NULL);
    cl->clGetDeviceInfo(rig->device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof(units), &units, NULL);
    rig->size = LARGEST_BUFFER;
    while (rig->size > SMALLEST_BUFFER && rig->size > MIN(allocation, memory / 8))
        rig->size /= 2;
    rig->compute_items = MIN(units * ITEMS_PER_COMPUTE_UNIT, rig->size / sizeof(float));
}

static bool open_queue(struct rig *rig, GError **error)
{
    cl_int status = CL_SUCCESS;

    rig->context = rig->cl->clCreateContext(NULL, 1, &rig->device, NULL, NULL, &status);
    if (!succeeded(status, "open the device", error))
        return false;
    rig->queue = rig->cl->clCreateCommandQueue(rig->context, rig->device, CL_QUEUE_PROFILING_ENABLE,
                                               &status);
    return succeeded(status, "make a queue that times its commands", error);
}

static bool allocate(struct rig *rig, cl_mem *buffer, cl_mem_flags flags, GError **error)
{
    cl_int status = CL_SUCCESS;

    *buffer = rig->cl->clCreateBuffer(rig->context, flags, rig->size, NULL, &status);
    return succeeded(status, "allocate a buffer", error);
}

/* Every page is touched, and none holds zeros, which some devices compress. */
static bool fill_buffers(struct rig *rig, GError **error)
{
    const struct loader *cl = rig->cl;
    cl_int status = CL_SUCCESS;

    rig->pageable = g_try_malloc(rig->size);
    if (!rig->pageable)
        return fail(error, "cannot allocate host memory");
    for (size_t i = 0; i < rig->size / sizeof(float); i++)
        rig->pageable[i] = (float)(i + 1);
    rig->pinned =
        cl->clEnqueueMapBuffer(rig->queue, rig->pinned_buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                               0, rig->size, 0, NULL, NULL, &status);
    if (!succeeded(status, "pin host memory", error))
        return false;
    memcpy(rig->pinned, rig->pageable, rig->size);
    status = cl->clEnqueueWriteBuffer(rig->queue, rig->input, CL_TRUE, 0, rig->size, rig->pinned, 0,
                                      NULL, NULL);
    if (status == CL_SUCCESS)
        status = cl->clEnqueueCopyBuffer(rig->queue, rig->input, rig->output, 0, 0, rig->size, 0,
                                         NULL, NULL);
    return succeeded(status ?: cl->clFinish(rig->queue), "fill a buffer", error);
}

struct rig *rig_new(const struct loader *cl, cl_device_id device, GError **error)
{
    struct rig *rig = g_new0(struct rig, 1);

    rig->cl = cl;
    rig->device = device;
    choose_sizes(rig);
    if (open_queue(rig, error) && allocate(rig, &rig->input, CL_MEM_READ_WRITE, error) &&
        allocate(rig, &rig->output, CL_MEM_READ_WRITE, error) &&
        allocate(rig, &rig->pinned_buffer, CL_MEM_ALLOC_HOST_PTR, error) &&
        fill_buffers(rig, error))
        return rig;
    rig_free(rig);
    return NULL;
}

void rig_free(struct rig *rig)
{
    const struct loader *cl = rig->cl;
    const cl_mem buffers[] = {rig->input, rig->output, rig->pinned_buffer};

    if (rig->pinned)
        cl->clEnqueueUnmapMemObject(rig->queue, rig->pinned_buffer, rig->pinned, 0, NULL, NULL);
    if (rig->queue) {
        cl->clFinish(rig->queue);
        cl->clReleaseCommandQueue(rig->queue);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(rig->programs); i++)
        if (rig->programs[i])
            cl->clReleaseProgram(rig->programs[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(buffers); i++)
        if (buffers[i])
            cl->clReleaseMemObject(buffers[i]);
    if (rig->context)
        cl->clReleaseContext(rig->context);
    g_free(rig->pageable);
    g_free(rig);
}

uint64_t rig_work(const struct rig *rig, const struct trial *trial)
{
    if (trial->kind == TRIAL_COMPUTE_KERNEL)
        return rig->compute_items * MULTIPLY_ADDS_PER_ITEM * 2;
    return trial->kind == TRIAL_COPY ? 2 * rig->size : rig->size;
}

static cl_int build_once(struct rig *rig, unsigned width)
{
    const char *source = kernel_source;
    cl_int status = CL_SUCCESS;

    if (rig->programs[width])
        return CL_SUCCESS;
    g_autofree char *options = g_strdup_printf(
        "-w -cl-mad-enable -DT=float%.0u -DWIDTH=%u -DSUM=SUM_%u -DREADS=%d -DMULTIPLY_ADDS=%d",
        width == 1 ? 0 : width, width, width, READS_PER_ITEM, MULTIPLY_ADDS_PER_ITEM);
    rig->programs[width] =
        rig->cl->clCreateProgramWithSource(rig->context, 1, &source, NULL, &status);
    return status ?: rig->cl->clBuildProgram(rig->programs[width], 0, NULL, options, NULL, NULL);
}

static size_t group_size(const struct rig *rig, cl_kernel kernel)
{
    size_t most = 1;
    size_t size = LARGEST_GROUP;

    rig->cl->clGetKernelWorkGroupInfo(kernel, rig->device, CL_KERNEL_WORK_GROUP_SIZE, sizeof(most),
                                      &most, NULL);
    while (size > MAX(most, 1))
        size /= 2;
    return size;
}

static cl_int launch(struct rig *rig, const struct trial *trial, cl_event *event)
{
    const struct loader *cl = rig->cl;
    const float factor = 0.5F; /* chains settle at 1, far from slow subnormal numbers */
    cl_int status = CL_SUCCESS;
    cl_kernel kernel = cl->clCreateKernel(rig->programs[trial->width], trial->kernel, &status);

    if (status != CL_SUCCESS)
        return status;
    size_t group = group_size(rig, kernel);
    size_t items = trial->kind == TRIAL_COMPUTE_KERNEL
                       ? rig->compute_items
                       : rig->size / sizeof(float) / trial->width / READS_PER_ITEM;
    cl->clSetKernelArg(kernel, 0, sizeof(cl_mem), &rig->input);
    cl->clSetKernelArg(kernel, 1, sizeof(cl_mem), &rig->output);
    cl->clSetKernelArg(kernel, 2, sizeof(factor), &factor);
    status =
        cl->clEnqueueNDRangeKernel(rig->queue, kernel, 1, NULL, &items, &group, 0, NULL, event);
    cl->clReleaseKernel(kernel);
    return status;
}

static cl_int enqueue(struct rig *rig, const struct trial *trial, cl_event *event)
{
    const struct loader *cl = rig->cl;
    float *host = trial->is_pinned ? rig->pinned : rig->pageable;

    switch (trial->kind) {
    case TRIAL_WRITE:
        return cl->clEnqueueWriteBuffer(rig->queue, rig->input, CL_TRUE, 0, rig->size, host, 0,
                                        NULL, event);
    case TRIAL_READ:
        return cl->clEnqueueReadBuffer(rig->queue, rig->input, CL_TRUE, 0, rig->size, host, 0, NULL,
                                       event);
    case TRIAL_COPY:
        return cl->clEnqueueCopyBuffer(rig->queue, rig->input, rig->output, 0, 0, rig->size, 0,
                                       NULL, event);
    default:
        return launch(rig, trial, event);
    }
}

bool rig_run(struct rig *rig, const struct trial *trial, uint64_t *duration_ns, GError **error)
{
    const struct loader *cl = rig->cl;
    cl_event event = NULL;
    cl_ulong start = 0;
    cl_ulong end = 0;

    if (trial->kernel && !succeeded(build_once(rig, trial->width), "build the kernels", error))
        return false;
    if (!succeeded(enqueue(rig, trial, &event), "queue the command", error))
        return false;
    cl_int status = cl->clFinish(rig->queue);
    if (status == CL_SUCCESS)
        status = cl->clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof(start),
                                             &start, NULL);
    if (status == CL_SUCCESS)
        status =
            cl->clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof(end), &end, NULL);
    cl->clReleaseEvent(event);
    if (!succeeded(status, "run the command", error))
        return false;
    *duration_ns = end - start;
    return end > start || fail(error, "the device's clock gave no time for the command");
}
