#include "bench/instruments/op_fetch.h"

#include <math.h>
#include <stdio.h>

// Each download waits for the device, so short runs come together with the gaps between them.
static void move_window(Fetcher *fetcher, const Written *written, int64_t first) {
    int64_t size = dtype_bytes(written->dtype);
    int64_t last = written_run(written, written->rows * written->columns - 1).first;
    int64_t count = smaller((last >= first ? last + 1 : written->span) - first, WINDOW_BYTES / size);
    fetcher->device->download(fetcher->device, fetcher->window, (char *)written->data + first * size, count * size,
                              fetcher->error);
    fetcher->in_window = (Interval){first, count};
}

int64_t fetch_line(Fetcher *fetcher, const Written *written, int64_t first) {
    int64_t size = dtype_bytes(written->dtype),
            count = smaller(LINE_ELEMENTS, written->rows * written->columns - first);
    Interval *held = &fetcher->in_window;
    held->count = first == 0 ? 0 : held->count;
    for (int64_t done = 0; done < count && !failed(fetcher->error);) {
        Interval run = written_run(written, first + done);
        if (run.first < held->first || run.first >= held->first + held->count)
            move_window(fetcher, written, run.first);
        int64_t taken = smaller(smaller(run.count, count - done), held->first + held->count - run.first);
        memcpy(fetcher->stored + done * size, fetcher->window + (run.first - held->first) * size,
               (size_t)(taken * size));
        done += taken;
    }
    return count;
}

// Until the end, `mean` and `rms` are sums.
static void add_values(Summary *total, const float *values, int64_t first, int64_t count) {
    static const double SIGNS[] = {1, -1};
    Summary summary = *total;
    for (int64_t i = 0; i < count; i++) {
        double value = isfinite(values[i]) ? values[i] : 0;
        uint64_t bits = scramble((uint64_t)(first + i));
        summary.not_finite += !isfinite(values[i]);
        summary.least = value < summary.least ? value : summary.least;
        summary.most = value > summary.most ? value : summary.most;
        summary.mean += value;
        summary.rms += value * value;
        total->sketch[bits % SKETCH_SIZE] += SIGNS[bits >> 63] * value;
    }
    memcpy(summary.sketch, total->sketch, sizeof summary.sketch);
    *total = summary;
}

// The digest is of the values as F32, so it does not tell a BF16 tensor from an F32 one with the same numbers.
Summary summarise(Fetcher *fetcher, const Written *written) {
    Summary summary = {.least = INFINITY, .most = -INFINITY};
    int64_t elements = written->rows * written->columns;
    bool hashed = EVP_DigestInit_ex(fetcher->digest, EVP_sha256(), NULL);
    for (int64_t first = 0; first < elements && !failed(fetcher->error); first += LINE_ELEMENTS) {
        int64_t count = fetch_line(fetcher, written, first);
        widen_values(fetcher->values, fetcher->stored, written->dtype, count);
        hashed = hashed && EVP_DigestUpdate(fetcher->digest, fetcher->values, (size_t)count * sizeof(float));
        add_values(&summary, fetcher->values, first, count);
    }
    unsigned char bytes[EVP_MAX_MD_SIZE] = {0};
    if (!hashed || !EVP_DigestFinal_ex(fetcher->digest, bytes, NULL))
        fail(fetcher->error, "OpenSSL cannot compute SHA-256. Check its installation");
    for (size_t i = 0; i < OP_DIGEST_SIZE / 2; i++)
        snprintf(summary.digest + 2 * i, 3, "%02x", bytes[i]);
    summary.mean /= (double)elements;
    summary.rms = sqrt(summary.rms / (double)elements);
    return summary;
}
