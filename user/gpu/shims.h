/* The libraries that a started command loads, so that its devices' own timestamps reach us. */
#pragma once

#include <glib.h>

#define OPENCL_LAYER "libkprof-opencl.so"

/*
 * Takes over an environment from g_get_environ() and returns it with the shims' variables set.
 * What the user should be told, such as that another tool holds CUPTI, is added to `notes` (as
 * strings for g_free).
 */
char **shims_environment(char **environment, GPtrArray *notes);
