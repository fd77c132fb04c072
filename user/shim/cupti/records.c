#include "records.h"

#include "base/clock.h"
#include "kprof/cupti_queue.h"
#include "library.h"
#include "probes.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>

/* A buffer comes back once all its commands have ended, so a small one comes back sooner. */
#define BUFFER_BYTES (64 << 10)
#define MOST_DEVICES 64

static const CUpti_ActivityKind kinds[] = {
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET,
};

static char device_names[MOST_DEVICES][256];
static atomic_uint named_devices;
static uint64_t epoch_ns;

/* Reads like CUPTI's default, the wall clock, for whoever uses it after us; but never jumps. */
static uint64_t CUPTIAPI read_clock(void)
{
    return monotonic_ns() + epoch_ns;
}

void records_learn_devices(void)
{
    void *driver = named_devices ? NULL : dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);

    if (!driver)
        return;
    typeof(cuDeviceGet) *get = dlsym(driver, "cuDeviceGet");
    typeof(cuDeviceGetName) *get_name = dlsym(driver, "cuDeviceGetName");
    CUdevice device = 0;
    int count = 0;
    while (get && get_name && count < MOST_DEVICES && get(&device, count) == CUDA_SUCCESS &&
           get_name(device_names[count], sizeof(*device_names) - 1, device) == CUDA_SUCCESS)
        count++;
    named_devices = count;
    dlclose(driver);
}

static enum kp_shim_kind copy_kind(uint8_t kind)
{
    switch (kind) {
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA:
        return KP_SHIM_TO_DEVICE;
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH:
        return KP_SHIM_FROM_DEVICE;
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH:
    case CUPTI_ACTIVITY_MEMCPY_KIND_UNKNOWN:
        return KP_SHIM_OTHER;
    default:
        return KP_SHIM_ON_DEVICE;
    }
}

/* A record that was flushed before its command ended has a timestamp of 0. */
#define SEND(record, ...)                                                                          \
    send_complete(&(struct kp_shim_command){                                                       \
        .id = (record)->correlationId,                                                             \
        .queue = cupti_queue((record)->deviceId, (record)->contextId, (record)->streamId),         \
        .start_ns = (record)->start,                                                               \
        .end_ns = (record)->start ? (record)->end : 0,                                             \
        .device = (record)->deviceId < named_devices ? device_names[(record)->deviceId] : NULL,    \
        .host_offset_ns = -epoch_ns,                                                               \
        __VA_ARGS__})

static void send_complete(const struct kp_shim_command *command)
{
    KP_SHIM_SEND(kprof_cuda, complete, command);
}

/* Later versions of these structures only add to the end. */
static void send_record(const CUpti_Activity *record)
{
    const CUpti_ActivityKernel9 *kernel = (const void *)record;
    const CUpti_ActivityMemcpy5 *copy = (const void *)record;
    const CUpti_ActivityMemcpyPtoP4 *peer_copy = (const void *)record;
    const CUpti_ActivityMemset4 *fill = (const void *)record;

    switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        SEND(kernel, .kind = KP_SHIM_KERNEL, .name = kernel->name);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        SEND(copy, .kind = copy_kind(copy->copyKind), .bytes = copy->bytes, .name = "memcpy");
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        SEND(peer_copy, .kind = KP_SHIM_ON_DEVICE, .bytes = peer_copy->bytes, .name = "memcpy");
        break;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        SEND(fill, .kind = KP_SHIM_ON_DEVICE, .bytes = fill->bytes, .name = "memset");
        break;
    default:
        break;
    }
}

static void CUPTIAPI lend_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = calloc(1, BUFFER_BYTES);
    *size = *buffer ? BUFFER_BYTES : 0;
    *most_records = 0;
}

static void CUPTIAPI take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                                 size_t filled)
{
    CUpti_Activity *record = NULL;
    size_t dropped = 0;

    (void)size;
    while (filled && cupti.cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS)
        send_record(record);
    free(buffer);
    cupti.cuptiActivityGetNumDroppedRecords(context, stream, &dropped);
    if (dropped)
        send_notice("CUPTI dropped records, so some CUDA commands have no device time");
}

CUptiResult records_start(void)
{
    if (!epoch_ns)
        epoch_ns = (clock_ns(CLOCK_REALTIME) - monotonic_ns()) | 1;
    CUptiResult result = cupti.cuptiActivityRegisterTimestampCallback(read_clock);
    if (result == CUPTI_SUCCESS)
        result = cupti.cuptiActivityRegisterCallbacks(lend_buffer, take_buffer);
    for (size_t i = 0; result == CUPTI_SUCCESS && i < sizeof(kinds) / sizeof(*kinds); i++)
        result = cupti.cuptiActivityEnable(kinds[i]);
    return result;
}

void records_stop(void)
{
    for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
        cupti.cuptiActivityDisable(kinds[i]);
    cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}
