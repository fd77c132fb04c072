/* CUPTI itself, which is loaded only once a tool listens. */
#pragma once

#include <cupti.h>

#define CUPTI_FUNCTIONS(X)                                                                         \
    X(cuptiActivityDisable)                                                                        \
    X(cuptiActivityEnable)                                                                         \
    X(cuptiActivityFlushAll)                                                                       \
    X(cuptiActivityGetNextRecord)                                                                  \
    X(cuptiActivityGetNumDroppedRecords)                                                           \
    X(cuptiActivityRegisterCallbacks)                                                              \
    X(cuptiActivityRegisterTimestampCallback)                                                      \
    X(cuptiEnableCallback)                                                                         \
    X(cuptiGetCallbackName)                                                                        \
    X(cuptiGetResultString)                                                                        \
    X(cuptiSubscribe)                                                                              \
    X(cuptiUnsubscribe)

struct cupti {
#define DECLARE(function) typeof(function) *(function);
    CUPTI_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* CUPTI's buffer callbacks take no argument that could carry it. */
extern struct cupti cupti;

/* Fills `cupti` and returns NULL, or returns why it could not. */
const char *cupti_load(void);
