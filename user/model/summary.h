/* The view across a report's rows. */
#pragma once

#include "model/report.h"

/* Gives the rows their titles and their order, and fills report.summary. */
void summarise(struct report *report);
