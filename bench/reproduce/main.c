// make reproduce: each claim of the two write-ups, beside ours. All that can be refused comes before the long work.
#include <dlfcn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "bench/reproduce/files.h"
#include "bench/reproduce/options.h"
#include "cli/cli.h"
#include "devices/cuda/cuda.h"

// The monitor, which is ltx2's own, speaks through this.
int complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("reproduce: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return 2;
}

// ---- The device

// NULL if nothing is to be timed.
static const char *choose_device(const Choices *choices, Error *error) {
    if (choices->device && strcmp(choices->device, "cuda") != 0)
        return strcmp(choices->device, "dry") == 0 ? NULL : choices->device;
    Error why_not = {0};
    Device *gpu = cuda_open(&why_not);
    if (gpu)
        gpu->close(gpu);
    else if (choices->device)
        refuse(error, "DEVICE=cuda cannot be used, since %s. Leave it out for the counts", why_not.message);
    else
        fprintf(stderr, "Nothing will be timed, since %s.\n", why_not.message);
    return gpu ? "cuda" : NULL;
}

// A library that is already loaded is the one that the meter finds by its name.
static void load_mock_driver(const char *folder, const Timings *timings, Error *error) {
    if (!timings->is_rehearsal)
        refuse(error, "--mock-driver is for a rehearsal. Add --device cpu or emu");
    else if (!dlopen(phrase("%s/libnvidia-ml.so.1", folder).text, RTLD_NOW) ||
             !dlopen(phrase("%s/libcuda.so.1", folder).text, RTLD_NOW))
        refuse(error, "--mock-driver: %s", dlerror());
}

// ---- The jobs

static Ltx2Job with_choices(Ltx2Job job, const Choices *choices) {
    job.threads = choices->threads;
    monitor_begin(&job, true);
    return job;
}

static Session session_for(const Choices *choices, const Jobs *jobs, const Evidence *evidence) {
    Session session = {.rounds = choices->rounds, .starts_afresh = choices->fresh, &evidence->counts, stderr};
    for (WriteUp write_up = 0; write_up < WRITE_UPS; write_up++) {
        Ltx2Job *job = &session.jobs.of[write_up];
        *job = evidence->timings.is_rehearsal ? with_choices(job_for_rehearsal(write_up), choices) : jobs->of[write_up];
        job->device = evidence->timings.device;
        job->kernels = choices->kernels;
    }
    return session;
}

static void gather_evidence(Evidence *evidence, const Choices *choices, Error *error) {
    Timings *timings = &evidence->timings;
    Jobs jobs = {
        {with_choices(job_of_write_up(WRITE_UP_A), choices), with_choices(job_of_write_up(WRITE_UP_B), choices)}};
    if (choices->width_a) {
        jobs.of[WRITE_UP_A].width = choices->width_a;
        jobs.of[WRITE_UP_A].height = choices->height_a;
    }
    char *transformers[WRITE_UPS] = {0};
    choose_weights(choices->folders, &jobs, transformers, error);
    timings->device = failed(error) ? NULL : choose_device(choices, error);
    timings->is_rehearsal = timings->device && strcmp(timings->device, "cuda") != 0;
    if (choices->mock_driver && !failed(error))
        load_mock_driver(choices->mock_driver, timings, error);

    count_jobs(&evidence->counts, &jobs, error);
    Session session = session_for(choices, &jobs, evidence);
    char *progress = timings->device ? formatted(error, "%s-%s.json", choices->out, timings->device) : NULL;
    session.progress = progress;
    if (timings->device && !failed(error))
        prepare_timings(timings, &session, error);
    if (!choices->no_pocket && !failed(error)) {
        fprintf(stderr, "Making some small clips with the pocket model.\n");
        evidence->trials = run_trials(&jobs.of[WRITE_UP_B], error);
    }
    if (timings->device)
        run_timings(timings, &session, error);
    free(progress);
    for (WriteUp write_up = 0; write_up < WRITE_UPS; write_up++)
        free(transformers[write_up]);
}

// ---- The results

static Sheet terminal(void) {
    struct winsize window = {0};
    const char *columns = getenv("COLUMNS");
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    long width = columns ? strtol(columns, NULL, 10) : window.ws_col;
    return (Sheet){stdout, PLAIN_TEXT, width > 0 ? (int)clamped(width, 80, 120) : 100};
}

static void check_for_faults(const Claims *claims, const Timings *timings, Error *error) {
    for (const Claim *claim = claims->each; claim < claims->each + claims->count; claim++)
        if (is_unexplained(claim))
            fail(error, "%s differs from the write-up, and should not", claim->id);
    for (Version version = 0; version < VERSIONS; version++)
        if (equality_of(timings, version) == BYTES_DIFFER)
            fail(error, "the timed runs of '%s' did not all make their job's clip", VERSION_SETTINGS[version].name);
    if (timings->has_failure)
        fail(error, "a timed run failed: see above");
}

static void reproduce(const Choices *choices, Error *error) {
    static Evidence evidence;
    static Claims claims;
    ResultPaths paths = {formatted(error, "%s.md", choices->out), formatted(error, "%s.json", choices->out),
                         choices->page};
    check_result_paths(paths, error);
    gather_evidence(&evidence, choices, error);
    if (!failed(error)) {
        list_claims_of_a(&claims, &evidence);
        list_claims_of_b(&claims, &evidence);
        write_results(paths, &claims, &evidence, error);
        print_key(terminal());
        print_claims(terminal(), &claims, &evidence);
        if (!failed(error))
            printf("Wrote %s and %s.\n", paths.markdown, paths.json);
        check_for_faults(&claims, &evidence.timings, error);
    }
    free(paths.markdown);
    free(paths.json);
}

int main(int count, char **arguments) {
    Error error = {0};
    Choices choices = read_choices(count, arguments, &error);
    if (choices.wants_help)
        return fputs(USAGE, stdout) < 0;
    if (!failed(&error))
        reproduce(&choices, &error);
    if (fflush(stdout) != 0)
        fail(&error, "cannot write to standard output");
    monitor_end();
    if (failed(&error))
        complain("%s", error.message);
    return error.status == STATUS_REFUSED ? 2 : failed(&error);
}
