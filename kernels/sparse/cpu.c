// Sparse attention. A task takes one group of one head's queries along its route, with the dense kernel's own steps. A
// block that is not on the route is never loaded.
#include "kernels/attention/heads.h"
#include "kernels/attention/softmax_panel.h"
#include "kernels/sparse/route.h"
#include "runtime/op_facts.h"

enum { GROUP_PANELS = QUERY_GROUP / PANEL };

typedef struct {
    SoftmaxPanel panels[GROUP_PANELS];
    int64_t count;
    float scale, *scratch;
} Group;

// `bias` has a number for each row of k, or is NULL.
static void take_tile(const Group *group, const Tensor *k, const Tensor *v, const float *bias, int64_t first) {
    KeyTile tile = key_tile_at(group->scratch, KEY_TILE, k->columns);
    load_keys(&tile, k, first, v, first, smaller(KEY_TILE, k->rows - first));
    for (int64_t i = 0; bias && i < tile.count * PANEL; i++)
        tile.bias[i] = bias[first + i / PANEL];
    for (int64_t i = 0; i < group->count; i++)
        softmax_panel_step(&group->panels[i], &tile, group->scale, bias != NULL);
}

static void run_task(const void *context, int64_t task, float *scratch) {
    const SparseAttentionOp *op = context;
    AttentionOp exact = exact_form(op);
    int64_t groups = divide_up(op->queries, QUERY_GROUP), first = task % groups * QUERY_GROUP;
    Head head = attention_head(&exact, task / groups);
    Route route = route_of(op, task / groups, task % groups);

    int64_t size = head.q.columns;
    Group group = {.count = divide_up(smaller(QUERY_GROUP, op->queries - first), PANEL), op->scale, scratch};
    for (int64_t i = 0; i < group.count; i++) {
        float *own = scratch + key_tile_floats(KEY_TILE, size) + i * softmax_panel_floats(size);
        group.panels[i] = softmax_panel_at(own, size);
        softmax_panel_start(&group.panels[i], &head.q, first + i * PANEL);
    }
    for (int64_t mean = 0; mean < route.key_means.rows; mean += KEY_TILE)
        take_tile(&group, &route.key_means, &route.value_means, route.bias.data, mean);
    for (int64_t n = 0; n < route.blocks; n++)
        take_tile(&group, &head.k, &head.v, NULL, first_key_of(&route, n));
    for (int64_t i = 0; i < group.count; i++)
        if (attention_part(&exact).suspends)
            softmax_panel_suspend(&group.panels[i], &head.state, first + i * PANEL);
        else
            softmax_panel_finish(&group.panels[i], &head.out, first + i * PANEL);
}

void TUNED(sparse_attention)(const SparseAttentionOp *op, Workers *workers) {
    int64_t size = op->key_means.columns, work = sparse_pairs(op).kept * (2 * size + ELEMENT_WORK);
    int64_t floats = key_tile_floats(KEY_TILE, size) + GROUP_PANELS * softmax_panel_floats(size);
    run_tasks(workers, (Tasks){run_task, op, op->heads * divide_up(op->queries, QUERY_GROUP), work, floats});
}
