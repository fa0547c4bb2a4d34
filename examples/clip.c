// Makes a clip through the library:  cc clip.c $(pkg-config --cflags --libs ltx2) -o clip
#include <ltx2.h>
#include <stdio.h>

static void print_warning(const char *message, void *context) {
    fprintf(stderr, "warning: %s\n", message);
}

int main(int count, char **arguments) {
    if (count < 3 || count > 4) {
        fputs("usage: clip PROMPT OUTPUT.mp4 [MODEL_FOLDER]\n", stderr);
        return 2;
    }
    Ltx2Job job = ltx2_default_job();
    job.prompt = arguments[1];
    job.output_path = arguments[2];
    job.model = count == 4 ? arguments[3] : "pocket";
    job.on_warning = print_warning;

    Ltx2Report report;
    Ltx2Error error;
    if (ltx2_generate(&job, &report, &error) != LTX2_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    printf("%s: %d frames of %dx%d in %.1f s\n", job.output_path, (int)report.num_frames, (int)report.width,
           (int)report.height, report.seconds);
    printf("frames %s\nsound  %s\n", report.frames_sha256, report.audio_sha256);
    return 0;
}
