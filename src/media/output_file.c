// Atomic replacement of a file: find where the path really leads, write beside that, flush, rename.
#include "media/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "runtime/numbers.h"
#include "runtime/text.h"

// ---- Places. These return false with errno set, as the system calls do.

static bool join(char joined[PATH_MAX], const char *folder, const char *name) {
    if (snprintf(joined, PATH_MAX, "%s/%s", folder, name) < PATH_MAX)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

static const char *file_name(const char *path) {
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static bool real_folder_of(const char *path, char folder[PATH_MAX]) {
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    return realpath(dirname(copy), folder) != NULL;
}

// Links are followed so that the rename replaces the file, not the link. The file need not exist yet.
static bool real_target(const char *path, char target[PATH_MAX]) {
    char folder[PATH_MAX], copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    return realpath(path, target) || (real_folder_of(path, folder) && join(target, folder, basename(copy)));
}

// stdout or stderr, if the path leads where that does.
static FILE *standard_stream_at(const char *path) {
    FILE *streams[] = {stdout, stderr};
    struct stat file, stream;
    for (int i = 0; i < 2 && stat(path, &file) == 0; i++)
        if (fstat(fileno(streams[i]), &stream) == 0 && file.st_dev == stream.st_dev && file.st_ino == stream.st_ino)
            return streams[i];
    return NULL;
}

static bool name_temporary(const char *folder, char temporary[PATH_MAX]) {
    static atomic_uint serial;
    char name[64];
    snprintf(name, sizeof name, ".ltx2-%d-%u.part", (int)getpid(), serial++);
    return join(temporary, folder, name);
}

// Not mkstemp(), whose files only their owner may read: here the umask decides, as for any new file.
static bool create_temporary(const char *folder, char temporary[PATH_MAX]) {
    int descriptor;
    do {
        if (!name_temporary(folder, temporary))
            return false;
        descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (descriptor < 0 && errno == EEXIST);
    if (descriptor < 0)
        return false;
    // A full disk still takes empty files, so only a byte shows that it is full before the long work.
    bool has_room = write(descriptor, "", 1) == 1 && ftruncate(descriptor, 0) == 0;
    if (close(descriptor) == 0 && has_room)
        return true;
    unlink(temporary);
    return false;
}

static bool create_temporary_folder(const char *folder, char temporary[PATH_MAX]) {
    bool made;
    do
        made = name_temporary(folder, temporary) && mkdir(temporary, 0777) == 0;
    while (!made && errno == EEXIST);
    return made;
}

// ---- Beginning

// Then the path is not at fault.
static bool ran_out(void) {
    return errno == ENOSPC || errno == EDQUOT || errno == EFBIG || errno == ENOMEM;
}

static bool refuse_path(const char *path, Error *error) {
    if (ran_out())
        return fail_to_write(error, path);
    if (errno == ENOENT)
        return refuse(error, "cannot write %s: its folder does not exist. Create the folder first", path);
    return refuse(error, "cannot write %.1000s: %s. Choose another path", path, strerror(errno));
}

void output_forget(OutputFile *file) {
    free(file->path);
    free(file->temporary);
    free(file->obstacle);
    if (file->folder > 0)
        close(file->folder);
    *file = (OutputFile){0};
}

static void discard(OutputFile *file) {
    if (file->temporary)
        unlink(file->temporary);
    output_forget(file);
}

// The user may rename the folder while we write. A path through a descriptor of the folder follows it, if there is
// /proc.
static bool keep_names(OutputFile *file, const char *target, const char *temporary, Error *error) {
    char path[PATH_MAX];
    file->folder = real_folder_of(temporary, path) ? open(path, O_PATH | O_CLOEXEC) : -1;
    snprintf(path, sizeof path, "/proc/self/fd/%d/%s", file->folder, file_name(temporary));
    file->temporary = formatted(error, "%s", access(path, F_OK) == 0 ? path : temporary);
    file->path = formatted(error, "%s", target);
    if (!failed(error))
        return true;
    remove(temporary);
    output_forget(file);
    return false;
}

static bool begin_replacement(OutputFile *file, const char *path, const struct stat *old, Error *error) {
    char target[PATH_MAX], folder[PATH_MAX], temporary[PATH_MAX];
    if (!real_target(path, target) || !real_folder_of(target, folder))
        return refuse_path(path, error);
    if (!create_temporary(folder, temporary))
        return ran_out() ? fail_to_write(error, path)
                         : refuse(error, "cannot write %s: its folder takes no new files (%s). Choose another path",
                                  path, strerror(errno));
    if (old)
        chmod(temporary, (old->st_mode & 0777) | S_IRUSR | S_IWUSR); // may fail where a file system keeps no modes
    return keep_names(file, target, temporary, error);
}

const char *temporary_folder(void) {
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/tmp";
}

static bool cannot_prepare(const char *path, bool (*report)(Error *, const char *, ...), Error *error) {
    blame_memory_first(error);
    return report(error, "cannot prepare %s in %s: %s. Set TMPDIR to a folder that can be written and has room", path,
                  temporary_folder(), strerror(errno));
}

// MP4 and WAV writers seek, which a pipe cannot, so a stream's bytes wait in the system's temporary folder.
static bool begin_stream(OutputFile *file, const char *path, Error *error) {
    char folder[PATH_MAX], temporary[PATH_MAX];
    if (!realpath(temporary_folder(), folder) || !create_temporary(folder, temporary))
        return cannot_prepare(path, ran_out() ? fail : refuse, error);
    chmod(temporary, S_IRUSR | S_IWUSR);
    file->is_stream = keep_names(file, path, temporary, error);
    return file->is_stream;
}

static bool begin_in_place(OutputFile *file, const char *path, Error *error) {
    *file = (OutputFile){0};
    if (failed(error))
        return false;
    if (!*path)
        return refuse(error, "an output path is empty. Give a file name");
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!exists && errno != ENOENT)
        return refuse_path(path, error);
    if (!exists && lstat(path, &old) == 0)
        return refuse(error,
                      "cannot write %s: it is a link to a file that does not exist. Name that file, or remove the link",
                      path);
    if (path[strlen(path) - 1] == '/' || (exists && S_ISDIR(old.st_mode)))
        return refuse(error, "cannot write %s: it is a folder. Add a file name", path);
    if (standard_stream_at(path))
        return begin_stream(file, path, error);
    if (exists && access(path, W_OK) != 0)
        return refuse_path(path, error);
    if (exists && !S_ISREG(old.st_mode))
        return begin_stream(file, path, error);
    return begin_replacement(file, path, exists ? &old : NULL, error);
}

static bool begin_elsewhere(OutputFile *file, const char *path, bool (*create)(const char *, char[PATH_MAX]),
                            const Error *obstacle, Error *error) {
    char folder[PATH_MAX], temporary[PATH_MAX];
    pass_on_failure(error, obstacle);
    if (failed(error) || !realpath(temporary_folder(), folder) || !create(folder, temporary))
        return refuse(error, "%s", obstacle->message);
    file->obstacle = formatted(error, "%s", obstacle->message);
    return keep_names(file, path, temporary, error);
}

bool output_begin(OutputFile *file, const char *path, Error *error) {
    *file = (OutputFile){0};
    Error obstacle = {0};
    return !failed(error) &&
           (begin_in_place(file, path, &obstacle) || begin_elsewhere(file, path, create_temporary, &obstacle, error));
}

bool output_begin_folder(OutputFile *folder, const char *path, Error *error) {
    *folder = (OutputFile){0};
    char target[PATH_MAX], temporary[PATH_MAX];
    if (realpath(path, target) && create_temporary_folder(target, temporary))
        return keep_names(folder, target, temporary, error);
    Error obstacle = {0};
    refuse_path(path, &obstacle);
    return begin_elsewhere(folder, path, create_temporary_folder, &obstacle, error);
}

// ---- Writing and ending

bool output_fail(const OutputFile *file, Error *error) {
    return file->is_stream ? cannot_prepare(file->path, fail, error) : fail_to_write(error, file->path);
}

FILE *output_open(const OutputFile *file, Error *error) {
    if (failed(error))
        return NULL;
    FILE *stream = fopen(file->temporary, "wb");
    if (!stream)
        output_fail(file, error);
    return stream;
}

// A network disk may admit that it is full only now, and without this a power cut can leave an empty file.
void output_sync(const OutputFile *file, Error *error) {
    if (!file->temporary || file->is_stream || failed(error))
        return;
    int descriptor = open(file->temporary, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 || fsync(descriptor) != 0)
        output_fail(file, error);
    if (descriptor >= 0)
        close(descriptor);
}

void output_close(const OutputFile *file, FILE *stream, Error *error) {
    if (!stream)
        return;
    bool damaged = ferror(stream);
    if (fclose(stream) != 0 || damaged)
        output_fail(file, error);
    output_sync(file, error);
}

static bool copy_stream(FILE *from, FILE *to) {
    char buffer[1 << 16];
    while (!feof(from) && !ferror(from) && !ferror(to))
        fwrite(buffer, 1, fread(buffer, 1, sizeof buffer, from), to);
    return !ferror(from) && !ferror(to) && fflush(to) == 0;
}

static void send_copy(const OutputFile *file, Error *error) {
    if (strcmp(file->path, "/dev/null") == 0) // so no failure can leave a kept copy of what nobody wanted
        return;
    FILE *finished = fopen(file->temporary, "rb");
    // Opening /dev/stdout afresh would empty a file that the shell is appending to.
    FILE *standard = standard_stream_at(file->path);
    FILE *target = standard || !finished ? standard : fopen(file->path, "wb");
    if (!finished || !target || !copy_stream(finished, target))
        fail_to_write(error, file->path);
    if (target && !standard && fclose(target) != 0)
        fail_to_write(error, file->path);
    if (finished)
        fclose(finished);
}

// It gets a name that shows in a listing and has the target's extension: kept-1-clip.mp4.
void output_keep(const OutputFile *file, const char *why, Error *error) {
    char kept[2 * PATH_MAX];
    int folder_length = (int)(strrchr(file->temporary, '/') - file->temporary), number = 0;
    do
        snprintf(kept, sizeof kept, "%.*s/kept-%d-%s", folder_length, file->temporary, ++number, file_name(file->path));
    while (lstat(kept, &(struct stat){0}) == 0);
    char place[PATH_MAX];
    bool exists = realpath(rename(file->temporary, kept) == 0 ? kept : file->temporary, place);
    APPEND(error->message, "%s%.700s next time. ", failed(error) ? ". Also, " : "", why);
    if (exists)
        APPEND(error->message, "The finished output is kept as %.1000s", place);
    else
        APPEND(error->message, "It was written as %s, which has been moved or removed", file_name(file->temporary));
    error->status = STATUS_MISPLACED;
}

static void move_into_place(const OutputFile *file, Error *error) {
    if (file->obstacle)
        fail(error, "%s", file->obstacle);
    else if (file->is_stream)
        send_copy(file, error);
    else if (rename(file->temporary, file->path) != 0)
        fail_to_write(error, file->path);
}

void output_end(OutputFile *file, Error *error) {
    Error why = {0};
    if (file->temporary && work_is_whole(error))
        move_into_place(file, &why);
    if (failed(&why)) {
        output_keep(file, why.message, error);
        output_forget(file);
    } else {
        discard(file);
    }
}

// ---- Checking. Each check does the real thing and undoes it, since permission bits tell only part of the story.

// A rename cannot be undone, so this asks about what would stop it. rmdir() never removes a file, but before Linux says
// "Not a directory" it makes the checks that it would make for the rename.
static void check_replaceable(const char *path, const char *target, Error *error) {
    struct statx status;
    if (statx(AT_FDCWD, target, 0, 0, &status) == 0 && (status.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        refuse(error, "cannot replace %s: the file itself is mounted there. Mount the folder that holds it instead",
               path);
    else if (rmdir(target) != 0 && errno == EPERM)
        refuse(error,
               "cannot replace %s: it is another user's file in a shared folder, or is protected. Choose another path",
               path);
}

bool output_check(const char *path, Error *error) {
    OutputFile file;
    if (begin_in_place(&file, path, error) && !file.is_stream)
        check_replaceable(path, file.path, error);
    discard(&file);
    return !failed(error);
}

// A link has two names, and both must be true. What the shell has sent standard output to is not ours to judge.
bool output_check_as(const char *path, OutputFormat format, Error *error) {
    char target[PATH_MAX];
    if (path && output_check(path, error) && output_check_name(path, format, error) && !standard_stream_at(path) &&
        realpath(path, target))
        output_check_name(target, format, error);
    return !failed(error);
}

static bool takes_files(const char *folder, Error *error) {
    char temporary[PATH_MAX];
    if (!create_temporary(folder, temporary))
        return ran_out() ? fail_to_write(error, folder)
                         : refuse(error, "cannot write into %s: it takes no new files (%s). Choose another path",
                                  folder, strerror(errno));
    unlink(temporary);
    return true;
}

bool output_check_folder(const char *path, Error *error) {
    if (!*path)
        return refuse(error, "an output path is empty. Give a folder name");
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISDIR(status.st_mode))
        return refuse(error, "cannot write into %s: it is a file. Give a folder", path);
    if (!exists && !output_check_name(path, AS_FOLDER, error))
        return false;
    if (!exists && mkdir(path, 0777) != 0)
        return refuse_path(path, error);
    bool works = takes_files(path, error);
    if (!exists)
        rmdir(path);
    return works;
}

// Some network disks do not know their size, and say 0. Root may use the blocks that are held back from others.
static double free_bytes(const char *path) {
    struct statvfs disk;
    if (statvfs(path, &disk) != 0 || disk.f_blocks == 0)
        return INFINITY;
    return (double)(geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * (double)disk.f_frsize;
}

// Making a file long takes no room, but meets any limit on its size. Returns the disk that it is on.
static dev_t check_size(const OutputFile *file, int64_t bytes, Error *error) {
    struct stat status = {0};
    if (stat(file->temporary, &status) != 0 || (truncate(file->temporary, bytes) != 0 && errno == EFBIG))
        output_fail(file, error);
    return status.st_dev;
}

bool output_check_room(const OutputSize *outputs, int count, Error *error) {
    dev_t *disks = allocate(error, count * (int64_t)sizeof *disks);
    for (int i = 0; i < count; i++) {
        OutputFile file = {0};
        if (outputs[i].path)
            begin_in_place(&file, outputs[i].path, error);
        if (!file.temporary)
            continue;
        double needed = 0, available = free_bytes(file.temporary);
        disks[i] = check_size(&file, outputs[i].bytes, error);
        for (int j = 0; j <= i; j++)
            needed += outputs[j].path && disks[j] == disks[i] ? (double)outputs[j].bytes : 0;
        if (needed > available && !failed(error)) {
            errno = ENOSPC;
            output_fail(&file, error);
            APPEND(error->message, ". This job needs at least %.1f MiB there, and %.1f MiB are free", needed / MIB,
                   available / MIB);
        }
        discard(&file);
    }
    free(disks);
    return !failed(error);
}

// A file that exists is known by its number, since a mount or a disk that ignores case can give it several real paths.
bool output_paths_collide(const char *first, const char *second) {
    struct stat a, b;
    bool exists = stat(first, &a) == 0;
    if (exists && S_ISCHR(a.st_mode))
        return false; // /dev/null takes any number
    if (exists && S_ISREG(a.st_mode) && stat(second, &b) == 0)
        return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
    char first_target[PATH_MAX], second_target[PATH_MAX];
    return real_target(first, first_target) && real_target(second, second_target) &&
           strcmp(first_target, second_target) == 0;
}
