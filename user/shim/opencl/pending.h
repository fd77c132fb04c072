/* The commands that were reported as submitted, until they have ended and been reported again. */
#pragma once

#include "shim/opencl/layer.h"

/* Takes over one reference to the event. */
void pending_add(cl_event event, uint64_t id);

/* Reports what has ended: after any enqueue, where it looks at little, and after a wait. */
void pending_poll(void);
void pending_waited(void);

/* Whether one of the event's references is ours. */
bool pending_holds(cl_event event);
