/* Plain recommendations, each with its evidence, drawn from an otherwise finished report. */
#pragma once

#include "model/report.h"

void findings_report(struct report *report);
