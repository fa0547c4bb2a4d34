#include <stdlib.h>

#include "ops.h"

int trial_count(void) {
    return (full_run() ? 24 : 2) * LARGE_EVERY;
}

static void assert_right(const Trial *trial) {
    ck_assert_msg(!failed(trial->error), "%s: %s", trial->name, trial->error->message);
}

static Trial start(const OpCase *op_case, int seed, Layout layout) {
    static Error error; // the first ends the test
    Trial trial = draw_trial(op_case, seed, layout, &error);
    trial.name = text("%s, %sseed %d", op_case->name, trial.tidy ? "tidy, " : "", seed);
    assert_right(&trial);
    return trial;
}

Trial start_trial(const OpCase *op_case, int seed) {
    return start(op_case, seed, RAGGED);
}

Trial start_tidy_trial(const OpCase *op_case, int seed) {
    return start(op_case, seed, TIDY);
}

Rig open_rig(Device *device, Error *error) {
    ASSERT_OK(error);
    Rig rig = {device, device->reserve(device, IMAGE_BYTES, error)};
    ASSERT_OK(error);
    return rig;
}

void close_rig(Rig rig) {
    rig.device->close(rig.device);
}

char *run_trial(const Trial *trial, Rig rig) {
    Op op = op_in_copy(trial, rig.memory);
    char *result = malloc((size_t)trial->bytes);
    rig.device->upload(rig.device, rig.memory, trial->image, trial->bytes, trial->error);
    rig.device->launch(rig.device, &op, trial->error);
    rig.device->download(rig.device, result, rig.memory, trial->bytes, trial->error);
    assert_right(trial);
    return result;
}

void assert_same_bytes(const Trial *trial, char *got, char *want, const char *who) {
    check_same_bytes(trial, got, want);
    ck_assert_msg(!failed(trial->error), "%s, %s: %s", trial->name, who, trial->error->message);
}

void assert_defined(Trial *trial, const char *result) {
    check_defined(trial, result);
    assert_right(trial);
}
