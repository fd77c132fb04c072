#include "base/clock.h"
#include "cli/record_options.h"
#include "cli/values.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static void times_as_people_type_them(void **state)
{
    (void)state;
    assert_int_equal(time_value("-d", "10"), 10 * NS_PER_S);
    assert_int_equal(time_value("-d", "1.5s"), 1500 * NS_PER_MS);
    assert_int_equal(time_value("-d", " 250 MS "), 250 * NS_PER_MS);
    assert_int_equal(time_value("-d", ".5µs"), 500);
    assert_int_equal(time_value("-d", "2min"), 120 * NS_PER_S);
    assert_int_equal(time_value("-d", "1h30m"), 5400 * NS_PER_S);
}

static void numbers_as_people_type_them(void **state)
{
    (void)state;
    assert_int_equal(count_value("-n", "1,000,000", 0, UINT64_MAX), 1000000);
    assert_int_equal(count_value("-n", " 1_000", 0, UINT64_MAX), 1000);
    assert_true(percent_value("-p", "2.5 %") == 2.5);
}

static void process_ids_as_pgrep_and_pidof_print_them(void **state)
{
    char *words[] = {"record", "-p", "1,2", "-p3\n4\n", "5", "--cpu", "99", "--buffer=5", NULL};
    struct record_options options;

    (void)state;
    record_options_parse(&options, G_N_ELEMENTS(words) - 1, words, NULL, NULL);
    assert_int_equal(options.session.pids->len, 5);
    assert_memory_equal(options.session.pids->data, ((pid_t[]){1, 2, 3, 4, 5}), 5 * sizeof(pid_t));
    assert_int_equal(options.session.sampling_hz, 99);
    assert_int_equal(options.session.tracer.ring_bytes, 8 << 20);
    assert_false(options.session.budget.covers_everything);
    record_options_clear(&options);
}

static void a_command_keeps_its_own_options(void **state)
{
    char *words[] = {"record", "--max-overhead", "5%", "--", "ls", "-p", "--", "7", NULL};
    struct record_options options;

    (void)state;
    record_options_parse(&options, G_N_ELEMENTS(words) - 1, words, NULL, NULL);
    assert_true(g_strv_equal((const char **)options.session.command.arguments,
                             (const char *[]){"ls", "-p", "--", "7", NULL}));
    assert_true(options.session.budget.covers_everything);
    assert_true(options.session.budget.share == 0.05);
    record_options_clear(&options);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_as_people_type_them),
        cmocka_unit_test(numbers_as_people_type_them),
        cmocka_unit_test(process_ids_as_pgrep_and_pidof_print_them),
        cmocka_unit_test(a_command_keeps_its_own_options),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
