// The team of threads under the CPU's kernels.
#include "kernels/shared/workers.h"

#include <stdatomic.h>
#include <unistd.h>

#include "harness.h"
#include "runtime/numbers.h"

enum { MOST_TASKS = 40, SCRATCH_FLOATS = 20, LONGER_THAN_PATIENCE_MICROSECONDS = 2000 };
#define PLENTY_OF_WORK ((int64_t)1 << 40)

static const int THREADS[] = {1, 2, 7};
static _Atomic int runs[MOST_TASKS], arrived, spoiled;

static void count_run(const void *plan, int64_t task, float *scratch) {
    for (int i = 0; i < SCRATCH_FLOATS; i++)
        scratch[i] = (float)task;
    if (task == *(const int64_t *)plan)
        usleep(LONGER_THAN_PATIENCE_MICROSECONDS);
    for (int i = 0; i < SCRATCH_FLOATS; i++)
        spoiled += scratch[i] != (float)task;
    runs[task]++;
}

// Now and then a task is slow, so that the caller sleeps, or a pause is long, so that the helpers do.
TEST(each_task_has_run_once_when_the_launch_returns, .runs = COUNT(THREADS)) {
    Error error = {0};
    Workers workers = {.threads = THREADS[_i], .error = &error};
    Random random = {(uint64_t)_i};
    int wrong = 0;
    for (int launch = 0; launch < 2000; launch++) {
        int64_t count = random_between(&random, 0, MOST_TASKS), slow_task = random_between(&random, 0, 1000);
        int64_t work = (int64_t)1 << random_between(&random, 10, 30);
        run_tasks(&workers, (Tasks){count_run, &slow_task, count, work, SCRATCH_FLOATS + launch / 100});
        for (int task = 0; task < MOST_TASKS; task++)
            wrong += atomic_exchange(&runs[task], 0) != (task < count);
        if (random_between(&random, 0, 50) == 0)
            usleep(LONGER_THAN_PATIENCE_MICROSECONDS);
    }
    stop_workers(&workers);
    ASSERT_OK(&error);
    ck_assert_int_eq(wrong, 0);
    ck_assert_int_eq(spoiled, 0);
}

// No task ends until every thread has one.
static void meet(const void *plan, int64_t task, float *scratch) {
    for (arrived++; arrived < *(const int *)plan;)
        usleep(100);
}

TEST(sleeping_helpers_wake_for_the_next_op, .runs = COUNT(THREADS)) {
    Error error = {0};
    Workers workers = {.threads = THREADS[_i], .error = &error};
    for (int launch = 0; launch < 3; launch++) {
        arrived = 0;
        run_tasks(&workers, (Tasks){meet, &THREADS[_i], THREADS[_i], .work = PLENTY_OF_WORK});
        ck_assert_int_eq(arrived, THREADS[_i]);
        usleep(10 * LONGER_THAN_PATIENCE_MICROSECONDS);
    }
    stop_workers(&workers);
    ASSERT_OK(&error);
}
