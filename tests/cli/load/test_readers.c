/* Every reader, given its kept files cut at every length and with single bytes changed. */
#include "cli/support/input.h"
#include "finding/record/store_format.h"
#include "tests/fuzz/readers.h"

#include <criterion/criterion.h>
#include <glob.h>
#include <unistd.h>

/* An exact copy, so that Valgrind and the sanitizers see any read past the end. */
static reading read_start(const char *format, const char *bytes, size_t size)
{
    char *copy = malloc(size ? size : 1);
    cr_assert_not_null(copy);
    const reading result = read_and_render(format, memcpy(copy, bytes, size), size);
    free(copy);
    return result;
}

/* The length from which a file is whole. */
typedef size_t whole_length(const input *file);

static void cut_and_change(const char *format, const input *file, size_t whole)
{
    const size_t step = getenv("UNDER_VALGRIND") ? 37 : 1;
    const reading all = read_start(format, file->bytes, file->size);
    cr_assert_not(all.complained);
    uint64_t before = 0;
    for (size_t size = 0; size < file->size; size += step) {
        const reading part = read_start(format, file->bytes, size);
        if (whole &&
            (part.complained != (size < whole) || part.count < before || part.count > all.count))
            cr_assert_fail("%s cut at %zu of %zu", format, size, whole);
        before = part.count;
    }
    /* Large files are mostly another library's to parse, and are left to the fuzzer. */
    const size_t stride = step * (1 + whole / 2048);
    for (size_t index = 0; index < (whole ? whole : file->size); index += stride) {
        const char original = file->bytes[index];
        file->bytes[index] = (char)(index % 2 ? ~original : original + 1);
        read_start(format, file->bytes, file->size);
        file->bytes[index] = original;
    }
}

/* Returns the summed count of the whole files. */
static uint64_t try_files(const char *format, const char *pattern, whole_length *length_of)
{
    const char *kept = getenv("TEST_KEPT");
    cr_assert(kept && chdir(kept) == 0);
    glob_t found;
    cr_assert_eq(glob(pattern, 0, NULL, &found), 0);
    uint64_t count = 0;
    input file = {0};
    for (size_t index = 0; index < found.gl_pathc; index++) {
        cr_assert_null(input_read(&file, found.gl_pathv[index], MEBIBYTE));
        cut_and_change(format, &file, length_of(&file));
        count += read_start(format, file.bytes, file.size).count;
    }
    memory_free(file.bytes);
    globfree(&found);
    return count;
}

static size_t length_in_header(const input *file)
{
    haft_store_header header;
    memcpy(&header, file->bytes, sizeof header);
    return (size_t)header.length;
}

static size_t all_of_it(const input *file)
{
    return file->size;
}

static size_t without_last_newlines(const input *file)
{
    size_t size = file->size;
    while (file->bytes[size - 1] == '\n')
        size--;
    return size;
}

/* The start of a list of rules is a list of rules. */
static size_t any(const input *file)
{
    (void)file;
    return 0;
}

Test(readers, a_cut_findings_file_says_so_and_gives_what_came_before)
{
    if (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
        cr_skip_test("the kept files are little-endian");
    cr_assert_eq(try_files("findings", "job/*.haft", length_in_header), 6);
}

Test(readers, cut_memcheck_output_says_so_and_gives_what_came_before)
{
    cr_assert_eq(try_files("memcheck", "job/*.haftxml", without_last_newlines), 4);
}

Test(readers, a_cut_run_record_says_so)
{
    cr_assert_eq(try_files("record", "job/*.haftrun", all_of_it), 3);
}

Test(readers, a_cut_baseline_is_refused)
{
    cr_assert_eq(try_files("baseline", "report.json", without_last_newlines), 4);
}

Test(readers, cut_suppressions_are_read_or_refused)
{
    cr_assert_eq(try_files("suppressions", "suppressions", any), 4);
}
