/* What a reader should know first about a run, also if nothing in it is worth a finding. */
#pragma once

#include "model/report.h"

/* From all the rest of the report. */
void answer_report(struct report *report);
