#include "model/audio_vae.h"

#include <math.h>

#include "runtime/numbers.h"

enum { STEREO = 2, MAX_LIST = 8, MAX_SPAN = 1024 }; // the last in samples: of a kernel, a dilation or a mel frame

// Of the leaky ReLUs. The last one has PyTorch's default.
static const float SLOPE = 0.1f, LAST_SLOPE = 0.01f;

static Tensor resample(Stream *stream, Tensor x, Tensor filter, bool up, int64_t ratio, int64_t offset) {
    Tensor out = new_tensor(stream, F32, up ? x.rows * ratio : x.rows / ratio, x.columns);
    LAUNCH(stream, RESAMPLE, resample, {out, x, filter, up, ratio, offset});
    return out;
}

// ---- A generator. Every tensor is [samples, channels]

// LTX-2.0's is a HiFi-GAN, whose activation is a leaky ReLU. Later ones are BigVGANs, whose activation is periodic.
typedef enum { HIFI_GAN, BIG_VGAN } Family;

static Tensor leaky_relu(Stream *stream, Tensor x, float slope) {
    Tensor out = new_like(stream, x);
    LAUNCH(stream, MAP, map, {out, x, MAP_LEAKY_RELU, .a = slope});
    return out;
}

// The periodic activation makes overtones. It runs at twice the rate so that they can be filtered out, not aliased.
static Tensor snake(Weights weights, Tensor x) {
    enum { TAPS = 12, CENTRE = 5 };
    Stream *stream = weights.stream;
    Tensor alpha = load_weight(weights, "act.alpha", SHAPE(x.columns));
    Tensor beta = load_weight(weights, "act.beta", SHAPE(x.columns));
    Tensor h = resample(stream, x, load_weight(weights, "upsample.filter", SHAPE(1, 1, TAPS)), true, 2, CENTRE);
    LAUNCH(stream, SNAKE, snake, {h, h, alpha, beta});
    Tensor low_pass = load_weight(weights, "downsample.lowpass.filter", SHAPE(1, 1, TAPS));
    return replacing(stream, h, resample(stream, h, low_pass, false, 2, CENTRE));
}

static Tensor activate(Weights weights, Family family, float slope, Tensor x) {
    return family == BIG_VGAN ? snake(weights, x) : leaky_relu(weights.stream, x, slope);
}

static Tensor run_convolution(Weights weights, int64_t size, int64_t dilation, Tensor x) {
    Convolution layer = load_convolution(weights, "", SHAPE(x.columns, x.columns, size), WITH_BIAS);
    layer.dilation = dilation;
    layer.before.frames *= dilation;
    return replacing(weights.stream, x, convolve(weights.stream, layer, x));
}

static Tensor run_block(Weights weights, Family family, int64_t size, Config dilations, Tensor input) {
    Stream *stream = weights.stream;
    Tensor x = copy_as(stream, F32, input);
    for (int i = 0; i < config_length(dilations, "", MAX_LIST); i++) {
        Scope scope = begin_scope(stream);
        int64_t dilation = config_size_up_to(config_item(dilations, i), "", MAX_SPAN);
        Tensor h = activate(within(weights, "acts1.%d", i), family, SLOPE, x);
        h = run_convolution(within(weights, "convs1.%d", i), size, dilation, h);
        h = activate(within(weights, "acts2.%d", i), family, SLOPE, h);
        add(stream, x, run_convolution(within(weights, "convs2.%d", i), size, 1, h));
        end_scope(stream, scope);
    }
    return x;
}

// Blocks of several kernel sizes look at the same input, and their results are averaged.
static Tensor run_blocks(Weights generator, Config config, Family family, int level, Tensor x) {
    Stream *stream = generator.stream;
    int count = config_length(config, "resblock_kernel_sizes", MAX_LIST);
    Tensor sum = filled(stream, F32, x.rows, x.columns, 0);
    for (int i = 0; i < count; i++) {
        int64_t size = config_size_up_to(config_item(config_in(config, "resblock_kernel_sizes"), i), "", MAX_SPAN);
        Config dilations = config_item(config_in(config, "resblock_dilation_sizes"), i);
        Tensor h = run_block(within(generator, "resblocks.%d", level * count + i), family, size, dilations, x);
        add(stream, sum, h);
        discard(stream, h);
    }
    return affine(stream, sum, 1 / (float)count, 0);
}

// A transposed convolution that raises the rate `ratio` times and halves the channels. Output sample n * ratio + phase
// gets input n - delay through tap delay * ratio + phase + padding. So each phase is an ordinary convolution with every
// ratio-th tap, and one convolution with ratio times the outputs makes all the phases, already in order.
static Tensor upsample(Weights weights, int64_t ratio, int64_t size, Tensor x) {
    Stream *stream = weights.stream;
    int64_t inputs = x.columns, outputs = inputs / 2, padding = (size - ratio) / 2;
    Scope scope = begin_scope(stream);
    Tensor weight = load_weight(weights, "weight", SHAPE(inputs, outputs, size));
    Tensor bias = load_weight(weights, "bias", SHAPE(outputs));
    if (!healthy(stream))
        return x;

    int64_t before = (size - 1 - padding) / ratio, taps = before + 1 + divide_up(padding, ratio);
    Convolution phases = {filled(stream, weight.dtype, ratio * outputs, inputs * taps, 0),
                          reshaped(copy_as(stream, bias.dtype, repeated(bias, ratio)), ratio * outputs),
                          .kernel = grid_of(taps, 1, 1), .before = grid_of(before, 0, 0), .dilation = 1};
    for (int64_t tap = 0; tap < size; tap++) {
        int64_t place = tap - padding + divide_up(padding, ratio) * ratio; // not negative
        Tensor phase = rows_of(phases.weight, place % ratio * outputs, outputs);
        COPY(stream, shifted(phase, taps - 1 - place / ratio), shifted(weight, tap), {outputs, inputs * taps, size},
             {inputs, taps, outputs * size});
    }
    return end_scope_keeping(stream, scope, reshaped(convolve(stream, phases, x), outputs));
}

// `mel` is [frames, left bins and right bins].
static Tensor generate(Weights weights, Config config, Family family, Tensor mel) {
    Stream *stream = weights.stream;
    config_require(config, "resblock", family == BIG_VGAN ? "\"AMP1\"" : "\"1\"");
    if (family == BIG_VGAN) {
        config_require(config, "activation", "\"snakebeta\"");
        config_require(config, "use_tanh_at_final", "false");
    }
    Bias last_bias = config_switch(config, "use_bias_at_final", true) ? WITH_BIAS : NO_BIAS;
    Scope scope = begin_scope(stream);
    Shape first = SHAPE(config_size(config, "upsample_initial_channel"), mel.columns, 7);
    Tensor x = convolve(stream, load_convolution(weights, "conv_pre", first, WITH_BIAS), mel);
    for (int level = 0; level < config_length(config, "upsample_rates", MAX_LIST) && healthy(stream); level++) {
        mark_numbered(stream, AT_LAYER, "level", level);
        int64_t ratio = config_size(config_item(config_in(config, "upsample_rates"), level), "");
        int64_t size = config_size_up_to(config_item(config_in(config, "upsample_kernel_sizes"), level), "", MAX_SPAN);
        config_check(config, "upsample_rates", size >= ratio && (size - ratio) % 2 == 0,
                     "even steps below the kernel sizes");
        config_check(config, "upsample_rates", x.rows <= mel.rows * MAX_SPAN / ratio,
                     "steps that together are at most 1024");
        if (family == HIFI_GAN) // a BigVGAN has no activation here
            map(stream, x, MAP_LEAKY_RELU, SLOPE, 0);
        x = replacing(stream, x, upsample(within(weights, "ups.%d", level), ratio, size, x));
        x = replacing(stream, x, run_blocks(weights, config, family, level, x));
    }
    mark_place(stream, AT_LAYER, "out");
    x = activate(within(weights, "act_post"), family, LAST_SLOPE, x);
    x = convolve(stream, load_convolution(weights, "conv_post", SHAPE(STEREO, x.columns, 7), last_bias), x);
    return end_scope_keeping(stream, scope, x);
}

// ---- Bandwidth extension

static Tensor padded_with_silence(Stream *stream, Tensor x, int64_t before, int64_t after) {
    Tensor padded = filled(stream, F32, before + x.rows + after, x.columns, 0);
    copy_into(stream, rows_of(padded, before, x.rows), x);
    return padded;
}

// Each frame ends with a hop's last sample. The Fourier transform is a matrix from the checkpoint.
static Tensor log_mel(Weights weights, Config config, Tensor sound, int64_t hop) {
    Stream *stream = weights.stream;
    int64_t window = config_size(config, "n_fft"), bins = window / 2 + 1, mels = config_size(config, "num_mels");
    config_check(config, "n_fft", window >= hop, "at least hop_length");
    Scope scope = begin_scope(stream);
    Tensor fourier = load_weight(weights, "stft_fn.forward_basis", SHAPE(2 * bins, 1, window));
    Tensor mel_filters = load_weight(weights, "mel_basis", SHAPE(mels, bins));
    if (!healthy(stream))
        return sound;

    Tensor frames = new_tensor(stream, F32, sound.rows / hop * STEREO, window);
    COPY(stream, frames, padded_with_silence(stream, sound, window - hop, 0),
         {sound.rows / hop, STEREO * window, STEREO * hop}, {STEREO, window, 1}, {window, 1, STEREO});
    Tensor spectrum = linear(stream, frames, fourier, NO_TENSOR); // [frames * 2, real and imaginary parts]
    Tensor magnitude = combined(stream, columns_of(spectrum, 0, bins), COMBINE_HYPOT, columns_of(spectrum, bins, bins));
    Tensor mel = map(stream, linear(stream, magnitude, mel_filters, NO_TENSOR), MAP_LOG, 1e-5f, 0);
    return end_scope_keeping(stream, scope, reshaped(mel, STEREO * mels));
}

// The same sound at a higher rate, through a sinc filter under a Hann window.
static Tensor interpolate(Stream *stream, Tensor sound, int64_t ratio) {
    const double cutoff = 0.99, lobes = 6;
    int64_t centre = (int64_t)ceil(lobes / cutoff) * ratio;
    float *taps = host_floats(stream, 2 * centre + 1);
    for (int64_t i = 0; taps && i <= 2 * centre; i++) {
        double t = (double)(i - centre) / (double)ratio * cutoff;
        double window = cos(fmin(fabs(t), lobes) / lobes * M_PI / 2), sinc = t == 0 ? 1 : sin(M_PI * t) / (M_PI * t);
        taps[i] = (float)(sinc * window * window * cutoff / (double)ratio);
    }
    return resample(stream, sound, upload(stream, taps, 1, 2 * centre + 1), true, ratio, centre);
}

// ---- The two vocoders

static Waveform generate_and_extend(Weights weights, Config config, Tensor mel) {
    Stream *stream = weights.stream;
    Config base = config_in(config, "vocoder"), extender = config_in(config, "bwe");
    config_require(extender, "input_sampling_rate", "16000");
    int64_t rate = config_size(extender, "output_sampling_rate"), ratio = larger(rate / 16000, 1);
    config_check(extender, "output_sampling_rate", rate == ratio * 16000, "a multiple of 16000");
    int64_t hop = config_size(extender, "hop_length");

    Tensor narrow = map(stream, generate(within(weights, "vocoder"), base, BIG_VGAN, mel), MAP_CLAMP, -1, 1);
    mark_place(stream, AT_PART, "extender");
    Tensor padded = padded_with_silence(stream, narrow, 0, round_up(narrow.rows, hop) - narrow.rows);
    mel = log_mel(within(weights, "mel_stft"), extender, padded, hop);
    Tensor wide = generate(within(weights, "bwe_generator"), extender, BIG_VGAN, mel);
    map(stream, add(stream, wide, interpolate(stream, padded, ratio)), MAP_CLAMP, -1, 1);
    return (Waveform){rows_of(wide, 0, narrow.rows * ratio), (int)rate};
}

static Waveform generate_at_once(Weights weights, Config config, Tensor mel) {
    Stream *stream = weights.stream;
    config_assume(config, "use_tanh_at_final", "true");
    config_assume(config, "output_sampling_rate", "24000");
    Tensor x = affine(stream, generate(weights, config, HIFI_GAN, mel), 2, 0);
    return (Waveform){affine(stream, map(stream, x, MAP_TWICE_SIGMOID, 0, 0), 1, -1), 24000}; // the tanh of it
}

Waveform vocode(Stream *stream, const Checkpoint *audio_vae, Tensor mel) {
    Config config = config_of(audio_vae, "config.vocoder", stream->error);
    Weights weights = weights_of(stream, audio_vae, "vocoder");
    Scope scope = begin_scope(stream);
    mel = transpose_rows(stream, reshaped(copy_as(stream, F32, mel), mel.grid.height * STEREO), STEREO);
    Waveform sound = json_at(config.node, "bwe") ? generate_and_extend(weights, config, mel)
                                                 : generate_at_once(weights, config, mel);
    end_scope_keeping(stream, scope, sound.samples);
    return sound;
}
