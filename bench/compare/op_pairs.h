// Which op of one run is which of another.
#pragma once

#include "bench/compare/op_log.h"

// How many ops the two runs begin with alike: in place, name and shapes.
int64_t ops_alike(const OpLog *a, const OpLog *b);

// For each of A's ops, the number of its partner in B, or NO_OP. For free(); NULL with the error set.
int64_t *pair_ops(const OpLog *a, const OpLog *b, Error *error);
