// Neighbourhood attention, one query at a time. A tile of the online softmax is one frame of the query's window.
#include "kernels/shared/reference.h"

#include "kernels/neighbourhood/window.h"

static void attend_to_window(const NeighbourhoodOp *op, const Head *head, int64_t query) {
    Window window = window_of(op, pixel_at(op->q.grid, query));
    int64_t area = window.size.height * window.size.width;
    int64_t values[area];
    float scores[area], output[head->q.columns];

    Softmax softmax = softmax_start(output, head->q.columns);
    for (int64_t frame = 0; frame < window.size.frames; frame++) {
        for (int64_t j = 0; j < area; j++) {
            Grid key = moved(window.first, pixel_at(window.size, frame * area + j));
            scores[j] = dot_product(head->q, query, head->k, row_at(op->k.grid, key)) * op->scale;
            values[j] = value_row(op, key);
        }
        softmax_step(&softmax, scores, values, area, head->v);
    }
    softmax_finish(&softmax, head->out, query);
}

void reference_neighbourhood(const NeighbourhoodOp *op) {
    for (int64_t h = 0; h < op->heads; h++) {
        Head head = neighbourhood_head(op, h);
        for (int64_t query = 0; query < op->q.rows; query++)
            attend_to_window(op, &head, query);
    }
}
