#include "output/bars.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define VALUE_COUNT 200

static void every_bar_counts_exactly_the_values_in_its_range(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int round = 0; round < 500; round++) {
        struct histogram histogram = {0};
        uint64_t values[VALUE_COUNT];
        unsigned most = g_rand_int_range(random, 2, 60);
        uint64_t least = (uint64_t)g_rand_int_range(random, 0, 3)
                         << g_rand_int_range(random, 0, 40);
        double spread = (double)(UINT64_C(1) << g_rand_int_range(random, 0, 44));
        uint64_t counted = 0;

        for (int i = 0; i < VALUE_COUNT; i++) {
            values[i] = least + (uint64_t)g_rand_double_range(random, 0, spread);
            histogram_add(&histogram, values[i]);
        }
        g_autoptr(GArray) bars = histogram_bars(&histogram, most);

        assert_in_range(bars->len, 1, most);
        for (guint at = 0; at < bars->len; at++) {
            const struct bar *bar = &g_array_index(bars, struct bar, at);
            uint64_t inside = 0;

            for (int i = 0; i < VALUE_COUNT; i++)
                inside += (double)values[i] >= bar->from_ns && (double)values[i] < bar->to_ns;
            assert_int_equal(bar->count, inside);
            counted += bar->count;
        }
        assert_int_equal(counted, VALUE_COUNT);
        histogram_clear(&histogram);
    }
}

static void bars_span_equal_ratios_across_powers_of_two(G_GNUC_UNUSED void **state)
{
    struct histogram histogram = {0};

    histogram_add(&histogram, 1000);
    histogram_add(&histogram, 100000);
    g_autoptr(GArray) bars = histogram_bars(&histogram, 20);

    assert_int_equal(bars->len, 20);
    for (guint at = 0; at < bars->len; at++) {
        const struct bar *bar = &g_array_index(bars, struct bar, at);

        assert_float_equal(bar->to_ns / bar->from_ns, 1.26, 0.025);
    }
    histogram_clear(&histogram);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_bar_counts_exactly_the_values_in_its_range),
        cmocka_unit_test(bars_span_equal_ratios_across_powers_of_two),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
