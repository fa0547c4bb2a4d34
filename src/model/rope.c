#include "model/rope.h"

#include <math.h>

#include "runtime/numbers.h"

// They rise from pi/2 to theta * pi/2, each used once for every axis. Pairs left over come first and do not turn.
static Tensor frequencies_of(Stream *stream, Rope rope, int64_t pairs) {
    int64_t steps = pairs / rope.axes, unused = pairs % rope.axes;
    float *values = host_floats(stream, pairs);
    for (int64_t j = unused; values && j < pairs; j++) {
        int64_t step = (j - unused) / rope.axes;
        values[j] = (float)(pow(rope.theta, (double)step / (double)larger(steps - 1, 1)) * M_PI / 2);
    }
    return upload(stream, values, 1, pairs);
}

// The middle of each span, from -1 at the start of the axis to 1 at its extent.
static Tensor midpoints_of(Stream *stream, Rope rope, Positions positions) {
    float *values = host_floats(stream, positions.tokens * rope.axes);
    for (int64_t token = 0; values && token < positions.tokens; token++)
        for (int axis = 0; axis < rope.axes; axis++) {
            Span span = positions.spans[token * positions.axes + axis];
            values[token * rope.axes + axis] = (span.start + span.end) / 2 / rope.extent[axis] * 2 - 1;
        }
    return upload(stream, values, positions.tokens, rope.axes);
}

Tensor rope_table(Stream *stream, Rope rope, Positions positions, int64_t width) {
    Scope scope = begin_scope(stream);
    Tensor midpoints = midpoints_of(stream, rope, positions);
    Tensor frequencies = frequencies_of(stream, rope, width / 2);
    return end_scope_keeping(stream, scope, sinusoids(stream, stream->precision, midpoints, frequencies));
}
