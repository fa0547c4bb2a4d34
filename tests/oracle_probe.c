#include "oracle_probe.h"

#include "setup/folder.h"

const char *oracle_version = "2.5";

static const char *oracle_folder(void) {
    return reference_path(text("oracle/%s", oracle_version));
}

int in_each_version(int run) {
    static const char *const VERSIONS[ORACLE_VERSIONS] = {"2.5", "2.3", "2.0"};
    oracle_version = VERSIONS[run % ORACLE_VERSIONS];
    return run / ORACLE_VERSIONS;
}

static const char *model_path(const char *model) {
    if (strcmp(oracle_version, "2.5") == 0 || strcmp(model, "spatial-upscaler") == 0)
        return text("%s/models/%s.safetensors", oracle_folder(), model);
    return text("%s/models/%s", oracle_folder(),
                strcmp(model, "text-encoder") == 0 ? "gemma" : "checkpoint.safetensors");
}

Checkpoint *open_oracle_model(const char *model) {
    Error error = {0};
    Checkpoint *checkpoint = open_file_or_gemma(model_path(model), &error);
    ASSERT_OK(&error);
    return checkpoint;
}

Probe *begin_probe(const char *name, const char *model, int run) {
    static Probe probe;
    Error *error = &probe.error;
    probe = (Probe){.oracle = open_case(oracle_folder(), name), .model = open_oracle_model(model)};
    probe.recipe = recipe_of("eager", NULL);
    probe.stream = stream_open(cpu_open(1, NULL, error), run % 2 ? BF16 : F32, 1 << 30, &probe.counters, error);
    ASSERT_OK(error);
    return &probe;
}

void end_probe(Probe *probe) {
    ASSERT_OK(&probe->error);
    stream_close(&probe->stream);
    probe->stream.device->close(probe->stream.device);
    checkpoint_close(probe->model);
    safetensors_close(&probe->oracle.file);
}

Tensor as_tensor(Probe *probe, Values values, int64_t columns) {
    Stream *stream = &probe->stream;
    return copy_as(stream, stream->precision, upload(stream, values.values, values.count / columns, columns));
}

Tensor input(Probe *probe, const char *name) {
    Values values = stored_values(&probe->oracle.file, name);
    return as_tensor(probe, values, values.shape.size[values.shape.rank - 1]);
}

Tensor volume_input(Probe *probe, const char *name) {
    Values values = stored_values(&probe->oracle.file, name);
    const int64_t *size = values.shape.size;
    Grid grid = grid_of(size[2], size[3], values.shape.rank > 4 ? size[4] : 1);
    return on_grid(as_tensor(probe, swap_axes(values, size[1], grid_volume(grid)), size[1]), grid);
}

Values values_of(Probe *probe, Tensor tensor) {
    Values values = new_values(tensor.rows * tensor.columns);
    download_into(&probe->stream, values.values, copy_as(&probe->stream, F32, tensor));
    ASSERT_OK(&probe->error);
    return values;
}

void expect(Probe *probe, const char *name, Tensor got) {
    assert_matches(&probe->oracle, name, values_of(probe, got), probe->stream.precision, COMPONENT_LIMIT);
}

void expect_channels_first(Probe *probe, const char *name, Tensor got) {
    Values values = swap_axes(values_of(probe, got), got.rows, got.columns);
    assert_matches(&probe->oracle, name, values, probe->stream.precision, COMPONENT_LIMIT);
}
