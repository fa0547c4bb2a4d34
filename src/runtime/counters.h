// What a stage of the pipeline did, in counts. They come from shapes alone, so every device gives the same ones.
#pragma once

#include <stdint.h>
#include <time.h>

static inline double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

// Which kernel an attention call went to. An exact pass finishes what the fast kernel began, and each value after
// that is a reason for taking the general kernel.
typedef enum {
    ATTENTION_FAST,
    ATTENTION_EXACT_PASS,
    ATTENTION_DENSE_MASK,
    ATTENTION_CAUSAL,
    ATTENTION_PATHS
} AttentionPath;

// Linear layers in 8 bits, and the large ones that could have been and were kept as they are.
typedef struct {
    int64_t stored_layers, quantized_layers; // in the file, and on load
    int64_t layers_kept_by_file, layers_kept_by_width;
    int64_t products, flops;
} Int8Counters;

// Whether sparse attention took a call, or why not.
typedef enum { SPARSE_TAKEN, SPARSE_DENSE_LAYER, SPARSE_TOO_SHORT, SPARSE_MASKED, SPARSE_OFFERS } SparseOffer;

// What one of the quantized attention kernels did with the calls that it was offered. This also depends on the kind of
// GPU. A stage's calls are all alike, so one reason serves.
typedef enum { INT8_KERNEL, FP4_KERNEL, QUANTIZED_KERNELS } QuantizedKernel;
typedef struct {
    int64_t taken, declined;
    const char *why_declined;
} Offers;

typedef struct {
    int64_t launches, flops, bytes;
    int64_t small_kernel_bytes; // those of ops that do no FLOPs to speak of
    int64_t host_launches;      // a graph of many is one
    int64_t host_syncs;         // times that the host waited for a value
    int64_t peak_bytes;         // activations, and the weights that were loaded with them
    int64_t attention_calls[ATTENTION_PATHS];
    Int8Counters int8;
    Offers quantized_attention[QUANTIZED_KERNELS];

    int64_t sparse_offers[SPARSE_OFFERS];
    int64_t sparse_pairs, sparse_pairs_kept; // of a query and a key, in the calls that it took

    int64_t steps, forwards, layers;
    int64_t loop_launches, loop_host_syncs;
    int64_t prompt_mask_launches, modulation_copies, modulation_copies_in_layers;
    int64_t mask_bytes;       // the size of the dense guide mask
    int64_t host_frame_bytes; // frames brought to the host
} Counters;
