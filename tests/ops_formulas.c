// The functions under every kernel, over their whole range: our exp, log, sin and cos, and Philox.
#include <math.h>

#include "harness.h"
#include "kernels/sampling/formulas.h"
#include "runtime/numbers.h"

// Visits floats of every sign and size. The step is prime, so the low bits vary too.
#define FOR_MANY_FLOATS(bits) for (uint64_t bits = 0; (bits) <= UINT32_MAX; (bits) += full_run() ? 211 : 4099)

static void assert_near(const char *function, float x, float got, double want, double error) {
    if (!(fabs(got - want) <= error))
        ck_abort_msg("%s(%.9g) is %.9g, not %.9g", function, x, got, want);
}

TEST(exponential_is_accurate) {
    FOR_MANY_FLOATS(bits) {
        float x = float_of((uint32_t)bits);
        if (x >= -87 && x <= 88.72f)
            assert_near("exp", x, exponential(x), exp((double)x), 0x1p-23 * exp((double)x));
    }
    ck_assert(exponential(0) == 1 && exponential(-0.0f) == 1);
    ck_assert(exponential(-87.01f) == 0 && exponential(-3e38f) == 0 && exponential(-INFINITY) == 0);
    ck_assert(exponential(88.73f) == INFINITY && exponential(3e38f) == INFINITY && exponential(INFINITY) == INFINITY);
    ck_assert(isnan(exponential(NAN)));
}

TEST(logarithm_is_accurate) {
    FOR_MANY_FLOATS(bits) {
        float x = float_of((uint32_t)bits);
        if (x > 0 && x < INFINITY)
            assert_near("log", x, logarithm(x), log((double)x), 0x1p-22 * fabs(log((double)x)));
    }
    ck_assert(logarithm(1) == 0 && logarithm(0) == -INFINITY && logarithm(INFINITY) == INFINITY);
    ck_assert(isnan(logarithm(-1)) && isnan(logarithm(NAN)));
}

TEST(sine_and_cosine_are_accurate) {
    FOR_MANY_FLOATS(bits) {
        float x = float_of((uint32_t)bits);
        if (fabsf(x) <= 1e6f) {
            assert_near("sin", x, sine(x), sin((double)x), 0x1p-23);
            assert_near("cos", x, cosine(x), cos((double)x), 0x1p-23);
        }
    }
    ck_assert(isnan(sine(NAN)) && isnan(cosine(NAN)) && isnan(sine(INFINITY)));
}

// The known answers that Philox's authors publish with Random123.
TEST(philox_gives_its_known_answers) {
    static const struct {
        PhiloxWords counter;
        uint64_t key;
        PhiloxWords answer;
    } KNOWN[] = {
        {{0, 0, 0, 0}, 0, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
        {{~0U, ~0U, ~0U, ~0U}, UINT64_MAX, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
        {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
         0x299f31d0a4093822,
         {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
    };
    for (int i = 0; i < COUNT(KNOWN); i++) {
        PhiloxWords got = philox(KNOWN[i].counter, KNOWN[i].key);
        ck_assert_mem_eq(&got, &KNOWN[i].answer, sizeof got);
    }
}
