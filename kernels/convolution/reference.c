// Convolution. Each output is one chain of fused multiply-adds in the order that the weights are stored: channel by
// channel, and within a channel tap by tap. So it is a linear layer whose input row is gathered from round the pixel.
#include "kernels/shared/reference.h"

#include <math.h>

#include "kernels/convolution/padding.h"

void reference_convolution(const ConvolutionOp *op) {
    int64_t taps = grid_volume(op->kernel);
    int64_t sources[taps];
    for (int64_t m = 0; m < op->out.rows; m++) {
        for (int64_t tap = 0; tap < taps; tap++)
            sources[tap] = source_row(op, moved(pixel_at(op->out.grid, m), tap_offset(op, tap)));

        for (int64_t n = 0; n < op->weight.rows; n++) {
            float sum = 0;
            for (int64_t channel = 0; channel < op->x.columns; channel++)
                for (int64_t tap = 0; tap < taps; tap++) {
                    float x = sources[tap] == ZERO_PIXEL ? 0 : element(op->x, sources[tap], channel);
                    sum = fmaf(x, element(op->weight, n, channel * taps + tap), sum);
                }
            set_element(op->out, m, n, present(op->bias) ? sum + element(op->bias, 0, n) : sum);
        }
    }
}
