/* --tag: its formulas as fetches, its values as text, and which sets of tags get a label. */
#include "base/clock.h"
#include "model/slow_calls.h"
#include "provider/tag_rules.h"
#include "provider/tag_sets.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static void assert_written(const char *formula, struct tag_values read, const char *expected)
{
    g_autoptr(GPtrArray) tags = tags_parse(formula, NULL);
    g_autoptr(GString) out = g_string_new(NULL);

    tag_write(tags->pdata[0], &read, out);
    assert_string_equal(out->str, expected);
}

static void numbers_are_exact_or_say_that_they_are_not(G_GNUC_UNUSED void **state)
{
    static const struct {
        const char *formula;
        uint64_t value;
        const char *written;
    } cases[] = {
        {"arg0", INT64_MAX, "arg0=9223372036854775807"},
        {" n = arg0", UINT64_MAX, "n=-1"},
        {"u64(ret)", UINT64_MAX, "u64(ret)=18446744073709551615"},
        {"hex(i16(arg3))", UINT64_MAX, "hex(i16(arg3))=0xffff"},
        {"hex(arg0 + 1)", 15, "hex(arg0+1)=0x10"},
        {"n=2^ceil(log2(arg0))", 1000, "n=1024"},
        {"n=arg0/8", 3, "n=0.375"},
        {"n=1/arg0", 0, "n=[undefined]"},
        {"n=arg0%16", (1ULL << 60) + 1, "n=[too large]"},
        {"failed=1", 0, "failed=1"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_written(cases[i].formula, (struct tag_values){.values = {cases[i].value}},
                       cases[i].written);
}

static void no_text_passes_for_another_or_for_a_note(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"[null]", "s=\"[null]\""}, {"a[cut]", "s=\"a[cut]\""},
        {"1,t=2", "s=\"1,t=2\""},   {"say \"é\"", "s=say \"é\""},
        {"\"\"", "s=\"\\\"\\\"\""}, {"\\n\n\033\xc3", "s=\\\\n\\n\\x1b\\xc3"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_written("s=str(arg0)",
                       (struct tag_values){{1, 1}, .text = cases[i][0], strlen(cases[i][0])},
                       cases[i][1]);
    assert_written("s=str(arg0)", (struct tag_values){.values = {1, 1}}, "s=[unknown]");
}

static void mistakes_are_pointed_at(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"f", "needs GLOB=EXPR"},
        {"=arg0", "needs GLOB=EXPR"},
        {"f=arg0,", "expected a number, a name or '(' at column 6"},
        {"f=items", "arg0 to arg15, ret or at(ADDRESS) at column 1"},
        {"f=1+str(arg0)", "must enclose the whole expression at column 3"},
        {"f=str(arg0)+1", "expected a comma or the end at column 10"},
        {"f=ret,at(arg0*arg1)", "multiply by a whole number at column 8"},
        {"f=at(min(arg0,5))", "multiply by a whole number"},
        {"f=at(arg0+.5)", "must be whole"},
        {"f=str(arg0,0)", "at least 1"},
        {"f=at(at(at(at(at(at(at(at(at(at(at(at(at(at(at(at(at(at(at(arg0)))))))))))))))))))",
         "too many"},
        {"f=1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17", "16 tags"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;

        assert_null(tag_rules_parse((char *[]){(char *)cases[i][0], NULL}, &error));
        if (!strstr(error->message, cases[i][1]))
            fail_msg("%s", error->message);
    }
}

static void an_operators_sign_belongs_to_its_name(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][3] = {
        {"f=n=arg0", "f", "n"},
        {"operator+=arg0", "operator+", "arg0"},
        {"operator+=n=arg0", "operator+", "n"},
        {"A::operator+==n=arg0", "A::operator+=", "n"},
        {"operator===ret", "operator==", "ret"},
        {"operator=(A const&, int)=ret", "operator=(A const&, int)", "ret"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GPtrArray) rules = tag_rules_parse((char *[]){(char *)cases[i][0], NULL}, NULL);
        const struct tag_rule *rule = rules->pdata[0];

        assert_string_equal(pattern_text(rule->pattern), cases[i][1]);
        assert_string_equal(((struct tag *)rule->tags->pdata[0])->name, cases[i][2]);
    }
}

static void tags_share_values_and_wait_for_the_exit_only_if_they_must(G_GNUC_UNUSED void **state)
{
    g_autoptr(GPtrArray) tags = tags_parse("at(arg0+8),str(at(8+arg0)),str(arg0,ret)", NULL);
    struct tag_reader reader = {0};
    struct kp_fetch_list list = {0};
    struct kp_fetch_list crowded = {.count = KP_MAX_VALUES - 2};

    assert_true(tag_reader_add(&reader, tags, 0) && tag_reader_bind(&reader, &list));
    /* The notes, arg0, the word, its text, ret, and the other text. */
    assert_int_equal(list.count, 6);
    for (unsigned i = 0; i < list.count; i++)
        assert_int_equal(list.fetches[i].flags & KP_FETCH_AT_EXIT, i >= 4);
    assert_false(tag_reader_bind(&reader, &crowded));
    assert_int_equal(crowded.count, KP_MAX_VALUES - 2);
}

static void ignore(G_GNUC_UNUSED void *self, G_GNUC_UNUSED const struct event *event)
{
}

/* Whether a call with a text that no other has gets a label for it. */
static bool is_labelled(struct catalog *catalog, struct tag_sets *sets, uint32_t operation,
                        uint64_t start_ns, uint64_t duration_ns)
{
    static unsigned number;
    g_autofree char *text = g_strdup_printf("q=%u", number++);
    struct event call = {EVENT_CALL, .operation = operation, .time_ns = start_ns,
                         .call = {duration_ns}};

    return g_str_equal(catalog_label(catalog, tag_sets_label(sets, text, &call)), text);
}

static void the_slowest_get_labels_past_the_limit(G_GNUC_UNUSED void **state)
{
    g_autoptr(Catalog) catalog = catalog_new();
    struct tag_sets *sets = tag_sets_new(catalog, 0, (struct sink){ignore, NULL});
    struct sink sink = tag_sets_sink(sets);

    for (int i = 0; i < 70000; i++)
        is_labelled(catalog, sets, 1, 0, 1000);
    assert_int_equal(catalog_size(catalog, TABLE_LABELS), 20000 + SLOWEST_CALLS + 1);
    assert_int_equal(g_array_index(catalog_limits(catalog), struct limit_count, 0).times, 49990);
    assert_true(is_labelled(catalog, sets, 1, 0, 1001));
    assert_true(is_labelled(catalog, sets, 2, 0, 1));
    assert_false(is_labelled(catalog, sets, 1, 0, 999));
    assert_true(is_labelled(catalog, sets, 1, 20 * NS_PER_S, 999));
    for (int i = 0; i < 10; i++)
        is_labelled(catalog, sets, 1, 20 * NS_PER_S, 999);
    assert_false(is_labelled(catalog, sets, 1, 20 * NS_PER_S, 5));
    sink_send(&sink, &(struct event){EVENT_RESET, .time_ns = 21 * NS_PER_S});
    assert_true(is_labelled(catalog, sets, 1, 21 * NS_PER_S, 5));

    /* Calls that only ever get slower cannot use up the memory, nor shut a far slower one out. */
    for (uint64_t ns = 1; ns < 600000; ns++)
        is_labelled(catalog, sets, 1, 21 * NS_PER_S, ns);
    assert_true(catalog_size(catalog, TABLE_LABELS) < 400000);
    assert_true(is_labelled(catalog, sets, 1, 21 * NS_PER_S, 620000));
    assert_string_equal(catalog_label(catalog, catalog_add_label(catalog, "counter")), "counter");
    tag_sets_free(sets);
}

static void every_recorded_call_gets_its_label(G_GNUC_UNUSED void **state)
{
    g_autoptr(Catalog) catalog = catalog_new();
    struct tag_sets *sets = tag_sets_new(catalog, 500, (struct sink){ignore, NULL});

    for (int i = 0; i < 21000; i++)
        assert_true(is_labelled(catalog, sets, 1, 0, 1000));
    for (int i = 0; i < 10; i++)
        is_labelled(catalog, sets, 1, 0, 500);
    assert_false(is_labelled(catalog, sets, 1, 0, 500));
    assert_true(is_labelled(catalog, sets, 1, 0, 501));
    tag_sets_free(sets);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_exact_or_say_that_they_are_not),
        cmocka_unit_test(no_text_passes_for_another_or_for_a_note),
        cmocka_unit_test(mistakes_are_pointed_at),
        cmocka_unit_test(an_operators_sign_belongs_to_its_name),
        cmocka_unit_test(tags_share_values_and_wait_for_the_exit_only_if_they_must),
        cmocka_unit_test(the_slowest_get_labels_past_the_limit),
        cmocka_unit_test(every_recorded_call_gets_its_label),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
