/* A return probe replaces the return address while the function runs. */
#pragma once

#include "sym/object.h"

/* Why that could do harm, judging by all the code that the function can reach; or NULL. */
const char *return_hazard_of_function(struct object *object, uint64_t address);
