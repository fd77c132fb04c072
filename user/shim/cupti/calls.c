#include "calls.h"

#include "library.h"
#include "probes.h"

#include <stdbool.h>
#include <string.h>

/* Functions are found by name, since the loaded CUPTI may know more of them than our header. */
#define MOST_CALLBACKS 4096

enum role {
    ROLE_NONE,
    ROLE_LAUNCHES, /* one kernel, which CUPTI names */
    ROLE_QUEUES,
    ROLE_ENDS_CONTEXT,
};

static uint8_t roles[MOST_CALLBACKS];

static enum role role_of(const char *function)
{
    static const struct {
        const char *start;
        enum role role;
    } families[] = {
        {"cuLaunchHostFunc", ROLE_NONE},
        {"cuLaunchCooperativeKernelMultiDevice", ROLE_QUEUES},
        {"cuLaunch", ROLE_LAUNCHES},
        {"cuGraphLaunch", ROLE_QUEUES},
        {"cuMemcpy", ROLE_QUEUES},
        {"cuMemset", ROLE_QUEUES},
        {"cuCtxDestroy", ROLE_ENDS_CONTEXT},
        {"cuDevicePrimaryCtxRelease", ROLE_ENDS_CONTEXT},
        {"cuDevicePrimaryCtxReset", ROLE_ENDS_CONTEXT},
    };

    for (size_t i = 0; i < sizeof(families) / sizeof(*families); i++)
        if (strncmp(function, families[i].start, strlen(families[i].start)) == 0)
            return families[i].role;
    return ROLE_NONE;
}

static void CUPTIAPI on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                             const void *details)
{
    const CUpti_CallbackData *call = details;

    (void)unused;
    /* At the entry, no record of the command can have overtaken us. */
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API || id >= MOST_CALLBACKS ||
        call->callbackSite != CUPTI_API_ENTER)
        return;
    const struct kp_shim_command command = {
        .id = call->correlationId,
        .name = roles[id] == ROLE_LAUNCHES ? call->symbolName : NULL,
    };
    /* Timestamps wait in the context's own memory until a flush. */
    if (roles[id] == ROLE_ENDS_CONTEXT)
        cupti.cuptiActivityFlushAll(0);
    else
        KP_SHIM_SEND(kprof_cuda, submit, &command);
}

CUptiResult calls_subscribe(CUpti_SubscriberHandle *subscriber)
{
    CUptiResult result = cupti.cuptiSubscribe(subscriber, on_call, NULL);

    for (uint32_t id = 1; result == CUPTI_SUCCESS && id < MOST_CALLBACKS; id++) {
        const char *name = NULL;

        if (cupti.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) != CUPTI_SUCCESS ||
            !name)
            continue;
        roles[id] = role_of(name);
        if (roles[id] != ROLE_NONE)
            cupti.cuptiEnableCallback(1, *subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
    return result;
}
