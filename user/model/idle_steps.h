/*
 * One slow step of a program idles its device by many causes: it sleeps here and computes there.
 * This finds the step of each cause, so that they can be told as one.
 */
#pragma once

#include "model/report.h"

/* Sets the steps of every device and of its causes, from report.stacks. */
void idle_steps_report(struct report *report);
