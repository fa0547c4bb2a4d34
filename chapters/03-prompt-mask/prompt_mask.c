// Chapter 3: the prompt's mask is the same in every block, so it is converted once for each forward pass.
#include "chapters/01-eager/eager.h"
#include "chapters/chapters.h"

static Tensor already_converted(Stream *stream, Tensor bias) {
    return bias;
}

void prompt_mask(Recipe *recipe) {
    recipe->seams.prompt_mask = (PromptMaskSeam){.prepare = PROMPT_MASK_PER_CALL.bias, .bias = already_converted};
}
