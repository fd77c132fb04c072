/* Traces every API of gpu_apis that a target uses, and listens to their shims. */
#pragma once

#include "provider/provider.h"

extern const struct provider gpu_provider;
