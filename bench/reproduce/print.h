// The claims, and any timed runs, as text and as JSON.
#pragma once

#include "bench/reproduce/claims.h"
#include "bench/reproduce/layout.h"

void print_key(Sheet sheet); // to the marks, which the page in docs/ explains for itself
void print_claims(Sheet sheet, const Claims *claims, const Evidence *evidence);
cJSON *claims_as_json(const Claims *claims, const Evidence *evidence);
