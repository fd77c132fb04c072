/* CUPTI's callbacks from inside the driver's functions, which become `submit` probes. */
#pragma once

#include <cupti.h>

/* Takes CUPTI's one subscription, which fails if another tool holds it. */
CUptiResult calls_subscribe(CUpti_SubscriberHandle *subscriber);
