#include "peak/saved.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

struct bench {
    char *folder;
    char *path;
    struct catalog *catalog;
    GArray *events;
};

static int set_up(void **state)
{
    struct bench *bench = *state = g_new0(struct bench, 1);

    bench->folder = g_dir_make_tmp(NULL, NULL);
    bench->path = g_build_filename(bench->folder, "peaks", NULL);
    bench->catalog = catalog_new();
    bench->events = g_array_new(FALSE, FALSE, sizeof(struct event));
    return !g_setenv("KPROF_PEAKS", bench->path, TRUE);
}

static int tear_down(void **state)
{
    struct bench *bench = *state;

    unlink(bench->path);
    rmdir(bench->folder);
    g_free(bench->folder);
    g_free(bench->path);
    catalog_free(bench->catalog);
    g_array_unref(bench->events);
    g_free(bench);
    return 0;
}

static void collect(void *events, const struct event *event)
{
    g_array_append_vals(events, event, 1);
}

static const struct event *sent(struct bench *bench, unsigned expected)
{
    g_array_set_size(bench->events, 0);
    peaks_send(bench->catalog, &(struct sink){collect, bench->events});
    assert_int_equal(bench->events->len, expected);
    return (const struct event *)bench->events->data;
}

static void test_a_device_replaces_only_its_own_entry(void **state)
{
    struct bench *bench = *state;

    sent(bench, 0);
    assert_true(peaks_save(bench->path, "A [gfx]", &(struct peak_event){1, 2, 3, 4}, NULL));
    assert_true(peaks_save(bench->path, "B", &(struct peak_event){5, 6, 7, NAN}, NULL));
    assert_true(peaks_save(bench->path, "A [gfx]", &(struct peak_event){8, 9, 10, 11}, NULL));

    const struct event *events = sent(bench, 2);
    assert_int_equal(events[0].type, EVENT_PEAK);
    assert_string_equal(catalog_label(bench->catalog, events[0].label), "B");
    assert_true(events[0].peak.d2d_gbps == 7 && isnan(events[0].peak.gflops));
    assert_string_equal(catalog_label(bench->catalog, events[1].label), "A [gfx]");
    assert_true(events[1].peak.h2d_gbps == 8 && events[1].peak.d2h_gbps == 9 &&
                events[1].peak.d2d_gbps == 10 && events[1].peak.gflops == 11);
}

static void test_a_foreign_file_is_neither_used_nor_replaced(void **state)
{
    struct bench *bench = *state;
    g_autofree char *after = NULL;

    g_file_set_contents(bench->path, "notes\n", -1, NULL);
    assert_int_equal(sent(bench, 1)->type, EVENT_WARNING);
    assert_false(peaks_save(bench->path, "A", &(struct peak_event){1, 2, 3, 4}, NULL));
    g_file_get_contents(bench->path, &after, NULL, NULL);
    assert_string_equal(after, "notes\n");
}

static void test_a_cut_file_gives_no_figure(void **state)
{
    struct bench *bench = *state;
    struct stat file;

    assert_true(peaks_save(bench->path, "A", &(struct peak_event){1, 2, 3, 4}, NULL));
    assert_int_equal(stat(bench->path, &file), 0);
    for (off_t size = file.st_size - 1; size >= 0; size--) {
        assert_int_equal(truncate(bench->path, size), 0);
        assert_int_equal(sent(bench, 1)->type, EVENT_WARNING);
    }
}

static void test_a_pipe_does_not_block(void **state)
{
    struct bench *bench = *state;

    assert_int_equal(mkfifo(bench->path, 0600), 0);
    assert_int_equal(sent(bench, 1)->type, EVENT_WARNING);
}

int main(void)
{
#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_a_device_replaces_only_its_own_entry),
        TEST(test_a_foreign_file_is_neither_used_nor_replaced),
        TEST(test_a_cut_file_gives_no_figure),
        TEST(test_a_pipe_does_not_block),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
