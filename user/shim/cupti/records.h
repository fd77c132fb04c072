/* Turns CUPTI's activity records into `complete` probes. */
#pragma once

#include <cupti.h>

/* Sets CUPTI's clock and buffer callbacks, and has it record kernels, copies and memsets. */
CUptiResult records_start(void);
void records_stop(void);

/* Calls the driver, so not from a callback of CUPTI's or while the driver initialises us. */
void records_learn_devices(void);
