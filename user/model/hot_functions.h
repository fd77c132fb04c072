/* The functions that CPU samples fell in. */
#pragma once

#include "model/report.h"

/* From report.stacks. */
void hot_functions_report(struct report *report);
