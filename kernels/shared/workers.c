// A team of threads for ops that may last only microseconds. The caller offers an op to its helpers and sets to work at
// once. It waits only for a helper that took the offer, so one that is asleep or has lost its core delays nothing.
// OpenMP cannot do that: a parallel loop ends when every thread has turned up.
#include "kernels/shared/workers.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/counters.h"
#include "runtime/numbers.h"

// A few microseconds, which repay the cache lines that cross between cores.
enum { WORK_FOR_A_THREAD = 1 << 17 };

// A thread that waits for longer goes to sleep, and waking it takes some tens of microseconds.
#define PATIENCE_SECONDS 300e-6

// A helper sleeps in ASLEEP, and the caller in AWAITED, which is WORKING with someone to tell at the end.
typedef enum { IDLE, ASLEEP, OFFERED, WORKING, AWAITED, DISMISSED } State;

// Member 0 is the caller. No two share a cache line, nor the pair of lines that a CPU fetches together.
typedef struct {
    _Alignas(128) _Atomic State state;
    _Atomic int64_t next; // of its run of tasks
    int64_t end;
    Team *team;
    float *scratch;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} Member;

struct Team {
    Tasks tasks;
    int threads, started; // for these tasks, and in all
    Member members[];
};

// ---- Waiting

static bool change(Member *member, State from, State to) {
    return atomic_compare_exchange_strong(&member->state, &from, to);
}

static void announce(Member *member, State state) {
    State before = atomic_exchange(&member->state, state);
    if (before != ASLEEP && before != AWAITED)
        return;
    pthread_mutex_lock(&member->lock);
    pthread_cond_broadcast(&member->changed);
    pthread_mutex_unlock(&member->lock);
}

// An idle helper lets any other program have its core meanwhile. The caller keeps its own, since the op is nearly done.
static void wait_while(Member *member, State state, State sleeping) {
    for (double end = seconds_now() + PATIENCE_SECONDS; seconds_now() < end;) {
        if (member->state != state)
            return;
        if (state == IDLE)
            sched_yield();
    }
    pthread_mutex_lock(&member->lock);
    if (change(member, state, sleeping))
        while (member->state == sleeping)
            pthread_cond_wait(&member->changed, &member->lock);
    pthread_mutex_unlock(&member->lock);
}

// ---- Working

// Its own run of tasks, and then what is left of the others', since cores differ in speed and may be shared.
static void take_tasks(const Member *self) {
    Team *team = self->team;
    const Tasks tasks = team->tasks;
    for (int i = 0; i < team->threads; i++) {
        Member *owner = &team->members[(self - team->members + i) % team->threads];
        for (int64_t task; owner->next < owner->end && (task = owner->next++) < owner->end;)
            tasks.run(tasks.plan, task, self->scratch);
    }
}

static void *help(void *context) {
    Member *self = context;
    while (self->state != DISMISSED) {
        wait_while(self, IDLE, ASLEEP);
        if (change(self, OFFERED, WORKING)) {
            take_tasks(self);
            announce(self, IDLE);
        }
    }
    return NULL;
}

static void share(Workers *workers, Tasks tasks, int threads) {
    Team *team = workers->team;
    team->tasks = tasks;
    team->threads = threads;
    for (int i = 0; i < threads; i++) {
        Member *member = &team->members[i];
        atomic_store_explicit(&member->next, divide_up(tasks.count * i, threads), memory_order_relaxed);
        member->end = divide_up(tasks.count * (i + 1), threads);
        member->scratch = workers->scratch + i * workers->scratch_floats;
    }
    for (int i = 1; i < threads; i++)
        announce(&team->members[i], OFFERED);
    take_tasks(&team->members[0]);
    for (int i = 1; i < threads; i++)
        if (!change(&team->members[i], OFFERED, IDLE))
            wait_while(&team->members[i], WORKING, AWAITED);
}

// ---- Starting and stopping

static bool start_team(Workers *workers, int threads) {
    if (!workers->team) {
        workers->team = aligned_alloc(_Alignof(Team), sizeof(Team) + (size_t)workers->threads * sizeof(Member));
        if (!workers->team)
            return out_of_memory(workers->error);
        workers->team->started = 1;
        workers->team->members[0] = (Member){.team = workers->team};
    }
    for (Team *team = workers->team; team->started < threads; team->started++) {
        Member *member = &team->members[team->started];
        *member = (Member){.team = team, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
        int problem = pthread_create(&member->thread, NULL, help, member);
        if (problem)
            return fail(
                workers->error,
                "out of memory or threads: cannot start more than %d threads (%s). Ask for fewer with --threads",
                team->started, strerror(problem));
    }
    return true;
}

void stop_workers(Workers *workers) {
    for (int i = 1; workers->team && i < workers->team->started; i++) {
        announce(&workers->team->members[i], DISMISSED);
        pthread_join(workers->team->members[i].thread, NULL);
    }
    free(workers->team);
    free(workers->scratch);
}

// A thread's scratch stays where it is from op to op, and so stays in its own cache.
static bool make_scratch(Workers *workers, int64_t floats) {
    if (floats <= workers->scratch_floats)
        return true;
    size_t bytes = (size_t)(workers->threads * floats) * sizeof(float);
    free(workers->scratch);
    workers->scratch = aligned_alloc(LINE_FLOATS * sizeof(float), bytes);
    workers->scratch_floats = workers->scratch ? floats : 0;
    return workers->scratch ||
           fail(workers->error, "out of memory: a kernel needs %.1f MiB more. Close other programs or lower --threads",
                (double)bytes / MIB);
}

int threads_for(const Workers *workers, int64_t work) {
    return (int)clamped(work / WORK_FOR_A_THREAD, 1, workers->threads);
}

void run_tasks(Workers *workers, Tasks tasks) {
    int threads = (int)smaller(tasks.count, threads_for(workers, tasks.work));
    if (!make_scratch(workers, round_up(larger(tasks.scratch_floats, 1), LINE_FLOATS)))
        return;
    if (threads <= 1)
        for (int64_t task = 0; task < tasks.count; task++)
            tasks.run(tasks.plan, task, workers->scratch);
    else if (start_team(workers, threads))
        share(workers, tasks, threads);
}
