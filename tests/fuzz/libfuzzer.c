// What libFuzzer calls. The linker makes `target` one of the three.
//
// libFuzzer passes over flags with two dashes, and these are ours:
//     --seeds=FOLDER     first writes the seeds into the folder, and the dictionary as FOLDER.dict
//     --cpu-seconds=N    stops after so much CPU time, however busy the machine is
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tests/fuzz/fuzz.h"

extern const FuzzTarget target;

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t most);

static FILE *create(char *path) {
    FILE *file = fopen(path, "wb");
    REQUIRE(file);
    free(path);
    return file;
}

static void write_seeds(const char *folder) {
    Input input;
    for (int i = 0; target.seed(i, &input); i++) {
        FILE *file = create(formatted(&(Error){0}, "%s/seed-%d", folder, i));
        REQUIRE(fwrite(input.bytes, (size_t)input.size, 1, file) == 1 && fclose(file) == 0);
    }
}

static void write_dictionary(const char *folder) {
    FILE *file = create(formatted(&(Error){0}, "%s.dict", folder));
    for (const char *const *word = target.words; *word; word++) {
        fputc('"', file);
        for (const char *letter = *word; *letter; letter++)
            fprintf(file, "\\x%02X", (unsigned char)*letter);
        fputs("\"\n", file);
    }
    REQUIRE(fclose(file) == 0);
}

// At this signal libFuzzer prints its totals and exits with 0.
static void stop_after(long seconds) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    REQUIRE(timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer) == 0);
    REQUIRE(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = seconds}, NULL) == 0);
}

static const char *value_of(const char *argument, const char *flag) {
    return strncmp(argument, flag, strlen(flag)) == 0 ? argument + strlen(flag) : NULL;
}

int LLVMFuzzerInitialize(const int *count, char ***arguments) {
    for (char **argument = *arguments; argument < *arguments + *count; argument++) {
        const char *folder = value_of(*argument, "--seeds="), *seconds = value_of(*argument, "--cpu-seconds=");
        if (folder) {
            write_seeds(folder);
            write_dictionary(folder);
        }
        if (seconds)
            stop_after(strtol(seconds, NULL, 10));
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    target.read((const char *)bytes, (int64_t)size);
    return 0;
}

// One change in eight is libFuzzer's own, which knows no syntax and so tests the parser.
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t most, unsigned seed) {
    Mutator mutator = {seed, target.words, LLVMFuzzerMutate};
    Input input = {.size = 0};
    if (below(&mutator, 8) != 0 && append_bytes(&input, bytes, (int64_t)size)) {
        target.mutate(&input, &mutator);
        bool changed = (size_t)input.size != size || memcmp(input.bytes, bytes, size) != 0;
        if (changed && (size_t)input.size <= most) {
            memcpy(bytes, input.bytes, (size_t)input.size);
            return (size_t)input.size;
        }
    }
    return LLVMFuzzerMutate(bytes, size, most);
}
