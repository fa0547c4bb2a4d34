// Where a report's figures came from: the command and the machine.
#pragma once

#include <stdio.h>

#include "setup/plan.h"

// Adds the command, the model, any --with and --without, and the hardware. `arguments` end in NULL, or are NULL.
void add_provenance(cJSON *report, const Plan *plan, const char *const *arguments);

// Quotes it if need be, so that a shell reads it back as one word.
void put_shell_word(FILE *file, const char *word);
