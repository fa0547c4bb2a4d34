// The way from a prompt to a clip, for every pipeline. It is two phases, because the prompt may decide how long the
// clip is, and so how much memory the rest needs.
#pragma once

#include "pipelines/run.h"

void read_prompt(Run *run);
void make_clip(Run *run);
