/*
 * Recordings hold these numbers, so they may never change. An enum that gains a value stops this
 * file from compiling: see to RECORDING_VERSION in store/schema.h, then add the value here.
 */
#include "recordings.h"

#include "store/schema.h"

#define IS(name, number)                                                                           \
    case name:                                                                                     \
        assert_int_equal(name, number);                                                            \
        break;

/* Every number up to the column's limit has a case, and -Wswitch sees that every name has one. */
#define CHECK(type, table, column, cases)                                                          \
    for (uint32_t number = 0; number <= limit_of(table, column); number++)                         \
        switch ((type)number) {                                                                    \
            cases                                                                                  \
        }

static uint32_t limit_of(const struct sql_table *table, const char *name)
{
    const struct sql_column *column = table->columns;

    while (strcmp(column->name, name) != 0)
        column++;
    return column->most;
}

static const struct sql_table *table_of(enum event_type type)
{
    return &event_tables[event_table_of(&(struct event){.type = type})];
}

static void enums_keep_their_numbers(void **state G_GNUC_UNUSED)
{
    const struct sql_table *operations = &catalog_tables[TABLE_OPERATIONS];

    // clang-format off
    CHECK(enum operation_kind, operations, "kind",
          IS(KIND_FUNCTION, 0) IS(KIND_MARKER, 1) IS(KIND_KERNEL, 2) IS(KIND_TRANSFER, 3)
          IS(KIND_API, 4))
    CHECK(enum backend, operations, "backend",
          IS(BACKEND_CPU, 0) IS(BACKEND_OPENCL, 1) IS(BACKEND_CUDA, 2))
    CHECK(enum direction, operations, "direction",
          IS(DIRECTION_NONE, 0) IS(DIRECTION_H2D, 1) IS(DIRECTION_D2H, 2) IS(DIRECTION_D2D, 3))
    CHECK(enum api_role, operations, "role",
          IS(ROLE_NONE, 0) IS(ROLE_WAIT, 1) IS(ROLE_BUILD, 2) IS(ROLE_ALLOCATE, 3)
          IS(ROLE_RELEASE, 4) IS(ROLE_MAP, 5))
    CHECK(enum frame_kind, &catalog_tables[TABLE_FRAMES], "kind",
          IS(FRAME_NATIVE, 0) IS(FRAME_PYTHON, 1) IS(FRAME_MARKER, 2) IS(FRAME_NOTE, 3)
          IS(FRAME_KERNEL, 4))
    CHECK(enum wait_reason, table_of(EVENT_PERIOD), "reason",
          IS(WAIT_OTHER, 0) IS(WAIT_SLEEP, 1) IS(WAIT_LOCK, 2) IS(WAIT_CONDITION, 3) IS(WAIT_GIL, 4)
          IS(WAIT_POLL, 5) IS(WAIT_SOCKET, 6) IS(WAIT_CONNECTION, 7) IS(WAIT_DISK, 8)
          IS(WAIT_PIPE, 9) IS(WAIT_CHILD, 10) IS(WAIT_JOIN, 11) IS(WAIT_PAGE_FAULT, 12)
          IS(WAIT_DEVICE, 13) IS(WAIT_TERMINAL, 14) IS(WAIT_SIGNAL, 15) IS(WAIT_STOPPED, 16)
          IS(WAIT_UNKNOWN, 17) IS(WAIT_NO_WORK, 18) IS(WAIT_PYTHON_PAUSE, 19))
    CHECK(enum time_source, table_of(EVENT_DEVICE), "source",
          IS(SOURCE_RUNTIME, 1) IS(SOURCE_DEVICE, 2))
    CHECK(enum memory_space, table_of(EVENT_MEMORY), "space",
          IS(MEMORY_DEVICE, 0) IS(MEMORY_HEAP, 1))
    CHECK(enum event_type, table_of(EVENT_STOP), "type",
          IS(EVENT_START, 0) IS(EVENT_STOP, 1) IS(EVENT_PAUSE, 2) IS(EVENT_RESUME, 3)
          IS(EVENT_RESET, 4) IS(EVENT_PROCESS, 5) IS(EVENT_PROCESS_EXIT, 6) IS(EVENT_THREAD, 7)
          IS(EVENT_CALL, 8) IS(EVENT_TOTAL, 9) IS(EVENT_DEVICE, 10) IS(EVENT_BOUND, 11)
          IS(EVENT_SAMPLE, 12) IS(EVENT_MEMORY, 13) IS(EVENT_CACHE, 14) IS(EVENT_COUNTER, 15)
          IS(EVENT_PEAK, 16) IS(EVENT_PROBE_COST, 17) IS(EVENT_OVERHEAD, 18) IS(EVENT_DROPPED, 19)
          IS(EVENT_LOSS, 20) IS(EVENT_WARNING, 21) IS(EVENT_DEVICE_TOTAL, 22) IS(EVENT_UNSEEN, 23)
          IS(EVENT_LIMIT, 24) IS(EVENT_PERIOD, 25) IS(EVENT_INTERVAL, 26) IS(EVENT_SUMS, 27)
          IS(EVENT_EXPLANATION, 28) IS(EVENT_LATE_PROBES, 29))
    // clang-format on
}

static void flags_keep_their_bits(void **state G_GNUC_UNUSED)
{
    static const enum call_flags flags[] = {
        CALL_UNFINISHED,   CALL_UNTIMED,         CALL_RESUMED,        CALL_FAILED,
        CALL_BLOCKING,     CALL_HAS_BYTES,       CALL_HAS_FLOPS,      CALL_HAS_TRAFFIC,
        CALL_ASYNCHRONOUS, CALL_READS_UNKNOWN,   CALL_WRITES_UNKNOWN, CALL_SAMPLED_STACK,
        CALL_HAS_SPLIT,    CALL_ESTIMATED_SPLIT, CALL_EXPLAINED,      CALL_LACKS_START};
    static const enum period_flags period_flags[] = {PERIOD_STILL_BLOCKED, PERIOD_MERGED,
                                                     PERIOD_SAMPLED_STACK, PERIOD_LAST,
                                                     PERIOD_BY_INTERRUPT,  PERIOD_SUMMED};
    static const enum split splits[] = {SPLIT_PROCESS, SPLIT_THREAD,   SPLIT_SHAPE, SPLIT_TAG,
                                        SPLIT_DEVICE,  SPLIT_OPERATOR, SPLIT_CALLER};

    for (size_t bit = 0; bit < G_N_ELEMENTS(flags); bit++)
        assert_int_equal(flags[bit], 1U << bit);
    for (size_t bit = 0; bit < G_N_ELEMENTS(period_flags); bit++)
        assert_int_equal(period_flags[bit], 1U << bit);
    for (size_t bit = 0; bit < G_N_ELEMENTS(splits); bit++)
        assert_int_equal(splits[bit], 1U << bit);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(enums_keep_their_numbers),
        cmocka_unit_test(flags_keep_their_bits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
