// Output files: replaced whole, and refused early with a cause and a remedy.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "media.h"
#include "media/output_file.h"
#include "runtime/numbers.h"

static OutputFile begin_with(const char *path, const char *contents, Error *error) {
    OutputFile file;
    output_begin(&file, path, error);
    FILE *stream = output_open(&file, error);
    ASSERT_OK(error);
    fputs(contents, stream);
    output_close(&file, stream, error);
    return file;
}

static void put_output(const char *path, const char *contents) {
    Error error = {0};
    OutputFile file = begin_with(path, contents, &error);
    output_end(&file, &error);
    ASSERT_OK(&error);
}

static mode_t mode_of(const char *path) {
    struct stat status;
    ck_assert_int_eq(lstat(path, &status), 0);
    return status.st_mode;
}

TEST(the_old_file_stays_until_a_good_end, .runs = 2) {
    const char *path = scratch_path("out");
    write_string(path, "old");
    Error error = {0};
    OutputFile file = begin_with(path, "new", &error);
    assert_file_holds(path, "old");
    if (_i)
        cancel(&error);
    output_end(&file, &error);
    assert_file_holds(path, _i ? "old" : "new");
    ck_assert_int_eq(count_entries(scratch_path("")), 1);
}

TEST(a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode) {
    const char *path = scratch_path("out");
    umask(027);
    put_output(path, "first");
    ck_assert_int_eq(mode_of(path) & 0777, 0640);
    chmod(path, 0604);
    put_output(path, "second");
    ck_assert_int_eq(mode_of(path) & 0777, 0604);
}

TEST(a_link_is_followed_and_kept) {
    write_string(scratch_path("real"), "old");
    ck_assert_int_eq(symlink("real", scratch_path("link")), 0);
    put_output(scratch_path("link"), "new");
    assert_file_holds(scratch_path("real"), "new");
    ck_assert(S_ISLNK(mode_of(scratch_path("link"))));
    ck_assert(output_paths_collide(scratch_path("link"), scratch_path("real")));
    ck_assert(!output_paths_collide(scratch_path("link"), scratch_path("other")));
}

TEST(a_pipe_is_fed_and_kept) {
    const char *path = scratch_path("pipe");
    ck_assert_int_eq(mkfifo(path, 0600), 0);
    int reader = open(path, O_RDONLY | O_NONBLOCK);
    put_output(path, "through");
    char got[16] = {0};
    ck_assert_int_eq(read(reader, got, sizeof got - 1), 7);
    ck_assert_str_eq(got, "through");
    ck_assert(S_ISFIFO(mode_of(path)));
}

TEST(standard_output_is_added_to_and_not_replaced) {
    const char *log = scratch_path("log");
    write_string(log, "before, ");
    ck_assert_int_eq(dup2(open(log, O_WRONLY | O_APPEND), STDOUT_FILENO), STDOUT_FILENO);
    put_output(log, "after");
    assert_file_holds(log, "before, after");
}

// Root may write anywhere, so the check runs in a child that has given that up.
static Error check_as_a_user(bool (*check)(const char *path, Error *error), const char *path) {
    enum { NOBODY = 65534 };
    Error *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (fork() == 0) {
        if (geteuid() == 0 && setuid(NOBODY) != 0)
            _exit(1);
        check(path, shared);
        _exit(0);
    }
    int status;
    ck_assert(wait(&status) > 0 && status == 0);
    return *shared;
}

static const struct {
    bool (*check)(const char *path, Error *error);
    const char *path, *complaint;
} PLACES[] = {
    {output_check, "new", NULL},
    {output_check, "", "an output path is empty. Give a file name"},
    {output_check, "absent/new", "cannot write absent/new: its folder does not exist. Create the folder first"},
    {output_check, "locked", "it is a folder. Add a file name"},
    {output_check, "new/", "it is a folder. Add a file name"},
    {output_check, "read-only/new", "Not a directory. Choose another path"},
    {output_check, "read-only", "cannot write read-only: Permission denied. Choose another path"},
    {output_check, "locked/new", "its folder takes no new files (Permission denied). Choose another path"},
    {output_check, "loop", "Too many levels of symbolic links. Choose another path"},
    {output_check_folder, "new", NULL},
    {output_check_folder, ".", NULL},
    {output_check_folder, "", "Give a folder name"},
    {output_check_folder, "absent/new", "Create the folder first"},
    {output_check_folder, "read-only", "it is a file. Give a folder"},
    {output_check_folder, "locked", "it takes no new files (Permission denied). Choose another path"},
    {output_check_folder, "locked/new", "Permission denied. Choose another path"},
};

TEST(a_place_is_accepted_or_refused_and_left_as_it_was, .runs = COUNT(PLACES)) {
    ck_assert(chdir(scratch_path("")) == 0 && chmod("..", 0711) == 0 && chmod(".", 0777) == 0);
    write_string("read-only", "old");
    ck_assert(chmod("read-only", 0444) == 0 && mkdir("locked", 0555) == 0 && symlink("loop", "loop") == 0);
    Error error = check_as_a_user(PLACES[_i].check, PLACES[_i].path);
    if (PLACES[_i].complaint)
        assert_refused(&error, PLACES[_i].complaint);
    else
        ASSERT_OK(&error);
    ck_assert_int_eq(count_entries("."), 3);
}

// Anyone may write to the file and to the folder, but only its owner may rename another onto it.
TEST(another_users_file_in_a_sticky_folder_is_refused, .unless = geteuid() == 0 ? NULL : "root, to act as two users") {
    ck_assert(chdir(scratch_path("")) == 0 && chmod("..", 0711) == 0 && chmod(".", 01777) == 0);
    write_string("theirs", "old");
    ck_assert_int_eq(chmod("theirs", 0666), 0);
    Error error = check_as_a_user(output_check, "theirs");
    assert_refused(&error, "cannot replace theirs: it is another user's file");
    assert_file_holds("theirs", "old");
}

TEST(a_name_may_be_as_long_as_the_system_allows) {
    const char *longest = scratch_path(text("%0255d", 0));
    put_output(longest, "fits");
    assert_file_holds(longest, "fits");
    Error error = {0};
    ck_assert(!output_check(scratch_path(text("%05000d", 0)), &error));
    assert_refused(&error, "File name too long. Choose another path");
}
