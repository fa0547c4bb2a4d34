// The energy meter, against a mock of the driver's libraries. Bounds come from the clock, so no load can fail them.
#include <dlfcn.h>
#include <stdlib.h>

#include "ladder.h"
#include "mock/driver.h"
#include "runtime/counters.h"
#include "weights/config.h"

static const Device CUDA = {.name = "cuda"};

// A library that is already loaded is the one that its name finds, even on a machine that has the real one.
static MockDriver *load_mock(void) {
    void *nvml = dlopen(built_path("tests/mock/libnvidia-ml.so.1"), RTLD_NOW);
    ck_assert(nvml && dlopen(built_path("tests/mock/libcuda.so.1"), RTLD_NOW));
    return dlsym(nvml, "mock_driver");
}

TEST(the_meter_is_on_the_card_that_computes) {
    MockDriver *driver = load_mock();
    ck_assert(!meter_open(&(Device){.name = "cpu"}) && !meter_open(&(Device){.name = "emu"}));
    Meter *meter = meter_open(&CUDA);
    Board board = meter_board(meter);
    ck_assert_str_eq(board.name, "Mock <card>");
    ck_assert_str_eq(board.driver, "1.2.3");
    ck_assert(board.power_cap_watts == 450 && driver->sessions == 1);
    meter_close(meter);

    driver->fails_to_start = true;
    ck_assert_ptr_null(meter_open(&CUDA));
    ck_assert_int_eq(driver->sessions, 0);
}

static double watt_hours_of_a_run(Meter *meter, MockDriver *driver, double joules) {
    driver->watts = 0;
    meter_start(meter);
    driver->extra_joules += joules;
    return meter_stop(meter);
}

TEST(energy_is_the_rise_in_the_boards_counter) {
    MockDriver *driver = load_mock();
    driver->extra_joules = 1e9; // past 32 bits of millijoules
    Meter *meter = meter_open(&CUDA);
    ck_assert_double_eq(watt_hours_of_a_run(meter, driver, 9000), 2.5);
    ck_assert_double_eq(watt_hours_of_a_run(meter, driver, 7.2e6), 2000);
    ck_assert_double_eq(watt_hours_of_a_run(meter, driver, -1e9), 0); // a counter that was reset
    meter_close(meter);
}

TEST(a_failed_reading_spoils_only_its_own_run, .runs = 2) {
    MockDriver *driver = load_mock();
    driver->failing_reading = 1 + _i;
    Meter *meter = meter_open(&CUDA);
    ck_assert_double_eq(watt_hours_of_a_run(meter, driver, 3600), 0);
    ck_assert_double_eq(watt_hours_of_a_run(meter, driver, 3600), 1);
    meter_close(meter);
}

TEST(the_reports_have_the_energy_and_the_cap) {
    load_mock();
    Ltx2Job job = tiny_ladder_job();
    job.report = scratch_path("a.json");
    Error error = {0};
    Ladder ladder;
    ladder_open(&ladder, &job, &(Ltx2Ladder){"2", .rounds = 1, .markdown = scratch_path("a.md")}, &error);
    ASSERT_OK(&error);
    ladder.plan.meter = meter_open(&CUDA);
    double before = seconds_now();
    free(ladder_run(&ladder, &error));
    double elapsed = seconds_now() - before;
    ladder_close(&ladder);
    ASSERT_OK(&error);

    const cJSON *report = read_json(scratch_path("a.json")), *entry = entry_at(all_results(report), 0);
    double seconds_at_360_watts = number_at(entry, "watt_hours") * 10;
    ck_assert_double_ge(seconds_at_360_watts, value_of(entry, "total") - value_of(entry, "load"));
    ck_assert_double_le(seconds_at_360_watts, elapsed);
    ck_assert(number_at(entry, "power_cap_watts") == 450 && number_at(report, "hardware.power_cap_watts") == 450);
    assert_words(read_text(scratch_path("a.md")), "Mock \\<card\\> capped at 450 W, driver 1.2.3|Energy| Wh");
}
