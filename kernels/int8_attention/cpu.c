// INT8 attention on the CPU. A dot product of 128 codes is below 2^24, so f32 sums it as exactly as integers do.
#include "kernels/quantized_tiles/panels.h"

static void widen_codes(float *to, int64_t stride, QuantizedTile tile) {
    for (int row = 0; row < TILE_TOKENS; row++) {
        const int8_t *codes = int8_row(tile, row);
        VECTORISED
        for (int i = 0; i < tile.layout.width; i++)
            to[row * stride + i] = codes[i];
    }
}

static KeyTile load_tile(const QueryRun *run, QuantizedTile keys, int64_t first) {
    const QuantizedAttentionOp *op = run->op;
    Tensor v = tokens_of(op->v, op->heads, run->head, op->key_count);
    KeyTile tile = key_tile_at(run->scratch, KEY_TILE, run->width);
    int64_t stride = key_stride(run->width);
    tile.count = smaller(KEY_TILE, op->key_count - first);
    widen_codes(tile.keys, stride, keys);
    for (int64_t j = 0; j < tile.count; j++) {
        widen(tile.values + j * stride, address_of(v, first + j, 0), v.dtype, v.columns);
        memset(tile.values + j * stride + v.columns, 0, (size_t)(run->width - v.columns) * sizeof(float));
    }
    return tile;
}

static void attend(const QueryRun *run) {
    const QuantizedAttentionOp *op = run->op;
    for (int64_t query = run->first; query < run->end; query += TILE_TOKENS) {
        widen_codes(run->scratch, run->width, tile_with(op, INT8_QUERIES, run->head, query));
        start_panels(run, query, run->scratch);
    }
    for (int64_t key = 0; key < op->key_count; key += KEY_TILE) {
        QuantizedTile keys = tile_with(op, INT8_KEYS, run->head, key);
        KeyTile tile = load_tile(run, keys, key);
        for (int64_t query = run->first; query < run->end; query += PANEL) {
            SoftmaxPanel softmax = panel_at(run, query);
            float factor = score_factor(op, tile_with(op, INT8_QUERIES, run->head, query), keys);
            softmax_panel_step(&softmax, &tile, factor, false);
        }
    }
    for (int64_t query = run->first; query < run->end; query += PANEL)
        end_panel(run, INT8_QUERIES, query);
}

void TUNED(int8_attention)(const QuantizedAttentionOp *op, Workers *workers) {
    for_each_query_run(op, workers, attend);
}
