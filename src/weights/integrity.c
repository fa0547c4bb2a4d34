#include "weights/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "runtime/numbers.h"

// ---- Changes

// Only the files that a job uses get a descriptor, since a folder may hold more than a process can keep open.
bool watch_file(Safetensors *file, Error *error) {
    for (int i = 0; i < file->shard_count; i++)
        watch_file(&file->shards[i], error);
    if (!file->mapping || file->is_watched || failed(error))
        return !failed(error);
    file->descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    file->is_watched = file->descriptor >= 0;
    if (!file->is_watched)
        return fail(error, "cannot read %s: %s", file->path, strerror(errno));
    return check_unchanged(file, error);
}

bool check_unchanged(const Safetensors *file, Error *error) {
    for (int i = 0; i < file->shard_count; i++)
        check_unchanged(&file->shards[i], error);
    const struct stat *then = &file->as_opened;
    struct stat now;
    if (file->is_watched &&
        (fstat(file->descriptor, &now) != 0 || now.st_ino != then->st_ino || now.st_size != then->st_size ||
         now.st_mtim.tv_sec != then->st_mtim.tv_sec || now.st_mtim.tv_nsec != then->st_mtim.tv_nsec))
        fail(error, "%s changed while this job was using it. Wait until whatever writes it has finished, and run again",
             file->path);
    return !failed(error);
}

// ---- Missing bytes. Many downloaders give a file its full length first, and what they never fill in reads as zeros.
// Good files have zeros too, and a disk may store those as holes as well: an eighth of the pocket model's transformer
// is zeros at its end. But a model's zeros are whole tensors, rows or columns, while a download stops anywhere.

enum {
    SHORTEST_GAP = 1 << 10,
    DOWNLOADERS_PIECE = 1 << 20, // that one of several connections may leave out
    BEYOND_DOUBT = 1 << 28,      // twice the released transformer's largest matrix
    CHANCE_ZEROS = 16,           // so many bytes at a row's end may just happen to be 0
};

// Whether zeros that begin at this byte of a tensor begin inside a row, and in columns that the row above does use.
static bool tears_a_row(const StoredTensor *tensor, int64_t start) {
    int64_t row = tensor->bytes / (tensor->shape.rank > 1 ? tensor->shape.size[0] : 1),
            rest = (tensor->bytes - start) % row;
    bool is_used_above = start < row;
    for (int64_t i = CHANCE_ZEROS; i < rest && !is_used_above; i++)
        is_used_above = ((const char *)tensor->data)[start - row + i] != 0;
    return rest > CHANCE_ZEROS && is_used_above;
}

// Whether a run of zeros, from one byte of the file up to another, is more than a model would have.
static bool is_gap(const Safetensors *file, int64_t start, int64_t end) {
    if (end - start < SHORTEST_GAP)
        return false;
    bool begins_in_a_tensor = false, is_torn = false;
    int covered = 0, covered_matrices = 0;
    for (const StoredTensor *tensor = file->tensors; tensor < file->tensors + file->count; tensor++) {
        int64_t first = (const char *)tensor->data - (const char *)file->mapping, last = first + tensor->bytes;
        bool is_covered = start <= first && first < last && last <= end;
        covered += is_covered;
        covered_matrices += is_covered && tensor->shape.rank > 1;
        if (first < start && start + CHANCE_ZEROS < last) {
            begins_in_a_tensor = true;
            is_torn = tears_a_row(tensor, start - first);
        }
    }
    if (end - start >= BEYOND_DOUBT)
        return true;
    if (end < file->file_bytes)
        return is_torn && (covered_matrices > 0 || end - start >= DOWNLOADERS_PIECE);
    return is_torn || (begins_in_a_tensor && covered > 0) || (covered_matrices > 1 && start < file->file_bytes / 2);
}

// Reading the whole file would take minutes, so this looks back only from each hole, and from the file's end.
bool check_downloaded(const Safetensors *file, Error *error) {
    for (int i = 0; i < file->shard_count; i++)
        check_downloaded(&file->shards[i], error);
    const char *bytes = file->mapping;
    for (int64_t start = 0, end = 0; file->is_watched && end < file->file_bytes && !failed(error);) {
        int64_t hole = lseek(file->descriptor, end, SEEK_HOLE);
        hole = hole < end ? file->file_bytes : smaller(hole, file->file_bytes);
        int64_t zeros = hole, data = lseek(file->descriptor, hole, SEEK_DATA);
        while (zeros > end && bytes[zeros - 1] == 0 && hole - zeros < BEYOND_DOUBT)
            zeros--;
        start = zeros > end ? zeros : start; // or else the last run goes on
        end = data > hole ? smaller(data, file->file_bytes) : file->file_bytes;
        if (is_gap(file, start, end))
            refuse(error,
                   "%s was not fully downloaded: %" PRId64 " of its %" PRId64 " bytes, from byte %" PRId64
                   " on, are empty. Let the download finish, or download it again",
                   file->path, end - start, file->file_bytes, start);
    }
    return !failed(error);
}
