// The settings of sparse attention, from a job's flags or from the file that `ltx2 calibrate` wrote.
#pragma once

#include "ltx2.h"
#include "model/seams.h"

// The job's settings, checked against the transformer that it will run.
Sparsity read_sparsity(const Ltx2Job *job, const Checkpoint *transformer, Error *error);

// The share that 7 of 48 is, rounded up.
int default_dense_count(int layers);

// As --dense-layers takes them: "0-3,45-47", or "none".
void spell_dense_layers(const Sparsity *sparsity, char text[LTX2_LAYER_LIST_SIZE]);

// What a calibration records of its transformer: the file's name, without its folder.
const char *transformer_name(const Checkpoint *transformer);
