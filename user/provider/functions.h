/*
 * Functions chosen by name: -f, the work formulas, --cache and --heap. They are one provider
 * because a function takes one hook, which then has to serve every option that names it.
 */
#pragma once

#include "provider/provider.h"

extern const struct provider functions_provider;
