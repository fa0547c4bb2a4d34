#include "bench/reproduce/options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "setup/job.h"

const char USAGE[] =
    "Usage: make reproduce [VARIABLE=value...], or ltx2-reproduce [flags] from the repository's root\n"
    "Prints each claim of the two write-ups beside ours. docs/reproduce.md says more.\n\n"
    "  DEVICE   --device D          cuda times their jobs, dry only counts, cpu and emu rehearse.\n"
    "                               By default cuda if there is a card, and otherwise dry\n"
    "  MODEL    --model FOLDER      released files of LTX-2.0, 2.5 or both, in place of synthetic ones\n"
    "  MODEL_A  --model-a FOLDER    those of job A alone, LTX-2.0\n"
    "  MODEL_B  --model-b FOLDER    those of job B alone, LTX-2.5\n"
    "  SIZE_A   --size-a WxH        job A's size; 768x512 by default\n"
    "  ROUNDS   --rounds N          timed runs of each version; 3 by default\n"
    "  FRESH=1  --fresh             drops the saved rounds\n"
    "  KERNELS  --kernels K         as in ltx2 generate, for the timed runs\n"
    "  THREADS  --threads N         likewise\n"
    "           --out PREFIX        writes PREFIX.md and PREFIX.json; build/reproduce by default\n"
    "           --page FILE         also replaces the table between that page's markers\n"
    "           --no-pocket         leaves out what is measured on the pocket model\n"
    "           --mock-driver DIR   a rehearsal's energy comes from the mock of NVML there\n";

static int whole_number(const char *name, const char *text, int most, Error *error) {
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < 1 || value > most)
        refuse(error, "%s is '%s'. Use a whole number from 1 to %d", name, text, most);
    return (int)value;
}

static void read_size(Choices *choices, const char *text, Error *error) {
    char width[16], height[16], more;
    if (sscanf(text, "%15[0-9]%*1[xX]%15[0-9]%c", width, height, &more) != 2) {
        refuse(error, "SIZE_A is '%s'. Give a width and a height, as in 768x512", text);
        return;
    }
    choices->width_a = whole_number("SIZE_A's width", width, MAX_SIDE, error);
    choices->height_a = whole_number("SIZE_A's height", height, MAX_SIDE, error);
}

static void check_device(const char *device, Error *error) {
    if (device && !strstr(" cuda dry cpu emu ", phrase(" %s ", device).text))
        refuse(error, "DEVICE is '%s'. Use cuda to time the jobs, dry to count them, or cpu or emu to rehearse",
               device);
}

Choices read_choices(int count, char **arguments, Error *error) {
    static const struct option FLAGS[] = {
        {"device", 1, NULL, 'd'},    {"model", 1, NULL, 'm'},       {"model-a", 1, NULL, 'a'},
        {"model-b", 1, NULL, 'b'},   {"size-a", 1, NULL, 's'},      {"rounds", 1, NULL, 'r'},
        {"fresh", 0, NULL, 'f'},     {"kernels", 1, NULL, 'k'},     {"threads", 1, NULL, 't'},
        {"out", 1, NULL, 'o'},       {"page", 1, NULL, 'p'},        {"help", 0, NULL, 'h'},
        {"no-pocket", 0, NULL, 'n'}, {"mock-driver", 1, NULL, 'v'}, {0}};
    Choices choices = {.rounds = 3, .out = "build/reproduce"};
    for (int flag; (flag = getopt_long(count, arguments, ":h", FLAGS, NULL)) != -1;) {
        switch (flag) {
        case 'd': choices.device = optarg; break;
        case 'm': choices.folders.either = strcmp(optarg, "synthetic") == 0 ? NULL : optarg; break;
        case 'a': choices.folders.of[WRITE_UP_A] = optarg; break;
        case 'b': choices.folders.of[WRITE_UP_B] = optarg; break;
        case 's': read_size(&choices, optarg, error); break;
        case 'r': choices.rounds = whole_number("ROUNDS", optarg, LTX2_MAX_ROUNDS, error); break;
        case 'f': choices.fresh = true; break;
        case 'k': choices.kernels = optarg; break;
        case 't': choices.threads = whole_number("THREADS", optarg, MAX_THREADS, error); break;
        case 'o': choices.out = optarg; break;
        case 'p': choices.page = optarg; break;
        case 'n': choices.no_pocket = true; break;
        case 'v': choices.mock_driver = optarg; break;
        case 'h': choices.wants_help = true; break;
        case ':': refuse(error, "%s needs a value. --help lists them", arguments[optind - 1]); break;
        default: refuse(error, "there is no flag %s. --help lists them", arguments[optind - 1]);
        }
    }
    if (optind < count)
        refuse(error, "'%s' follows no flag. --help lists them", arguments[optind]);
    check_device(choices.device, error);
    return choices;
}
