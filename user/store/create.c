/* The tables and views of a new recording. */
#include "event/contribution.h"
#include "event/period.h"
#include "store/schema.h"

#include <sqlite3.h>

static const char about[] =
    "CREATE TABLE recording (tool_version TEXT, warmup INTEGER, iterations INTEGER,"
    " events INTEGER, checksum INTEGER, saved_ns INTEGER);";

#define SINCE_START                                                                                \
    "e.time_ns - (SELECT time_ns FROM start_events WHERE seq <= e.seq ORDER BY seq DESC LIMIT 1)"

/* As call_counts_unfinished. */
#define UNFINISHED "max(0, sum(n * {call_is_unfinished}) - sum(n * {call_is_resumed}))"

/* A borrowed stack is not the call's own. The object tells apart kernels of one name. */
#define STACKS                                                                                     \
    "  iif({call_has_sampled_stack}, NULL, nullif(stack, 0)) AS stack,\n"                          \
    "  iif({call_has_sampled_stack}, nullif(stack, 0), NULL) AS sampled_stack, o.object"

/* As call_split, of rows that have a `total` and the flags of calls. */
#define BLOCKED(total) "iif({call_has_split}, min(blocked_ns, " total "), NULL)"
#define RUNNABLE(total) "min(runnable_ns, " total " - " BLOCKED(total) ")"
#define ON_CPU(total) total " - " BLOCKED(total) " - " RUNNABLE(total)

#define THREAD_OF_E                                                                                \
    "  LEFT JOIN processes p ON p.id = e.process\n"                                                \
    "  LEFT JOIN (SELECT process, tid, label, max(seq) FROM note_events WHERE type = {thread}\n"   \
    "    GROUP BY process, tid) n ON n.process = e.process AND n.tid = e.tid\n"                    \
    "  LEFT JOIN labels t ON t.id = n.label"

/*
 * For people: the reader uses none of them, so a later release may add more. append_views fills in
 * what stands in braces, from the rules of event/contribution.h and the lists of the enums.
 */
// clang-format off
static const char views[] =
    "CREATE VIEW call_events AS SELECT * FROM full_call_events UNION ALL\n"
    "SELECT seq, time_ns, process, tid, operation, parent, stack, 0, duration_ns, self_ns, flags,\n"
    "  0, 0, 0, 0.0, 0, 0, 0, 0, 0, 0, 0 FROM plain_call_events;"

    "CREATE VIEW named_operations AS SELECT id, name, object,\n"
    "  {kind} AS kind,\n  {backend} AS backend,\n  {direction} AS direction\n"
    "FROM operations;"

    "CREATE VIEW calls AS SELECT e.seq, o.name, o.kind, p.host, p.pid, p.name AS process, e.tid,\n"
    "  " SINCE_START " AS start_ns,\n"
    "  iif({call_is_timed}, duration_ns, NULL) AS duration_ns,\n"
    "  iif({call_is_timed}, self_ns, NULL) AS self_ns,\n"
    "  iif({call_has_bytes}, bytes, NULL) AS bytes,\n"
    "  iif({call_has_flops}, flops, NULL) AS flops,\n"
    "  iif({call_has_failed}, error, NULL) AS error, s.text AS shape, t.text AS tags,\n"
    "  {call_is_unfinished} AS unfinished, {call_is_resumed} AS resumed,\n"
    "  nullif(command, 0) AS command,\n" STACKS ",\n"
    "  o.id IN (SELECT id FROM host_sums WHERE mostly_probe_cost) AS mostly_probe_cost,\n"
    "  " ON_CPU("duration_ns") " AS cpu_ns,\n"
    "  " RUNNABLE("duration_ns") " AS runnable_ns,\n"
    "  " BLOCKED("duration_ns") " AS blocked_ns\n"
    "FROM call_events e JOIN named_operations o ON o.id = e.operation\n"
    "  LEFT JOIN processes p ON p.id = e.process\n"
    "  LEFT JOIN labels s ON s.id = e.shape LEFT JOIN labels t ON t.id = e.tags;"

    "CREATE VIEW device_commands AS SELECT e.seq, o.name, o.kind, o.direction, p.host, p.pid,\n"
    "  q.name AS queue, q.device,\n"
    "  " SINCE_START " AS start_ns, duration_ns,\n"
    "  e.time_ns - nullif(enqueued_ns, 0) AS queued_ns,\n"
    "  iif({call_has_bytes}, bytes, NULL) AS bytes,\n"
    "  iif({call_has_flops}, flops, NULL) AS flops,\n"
    "  s.text AS shape, {source} AS source,\n"
    "  nullif(command, 0) AS command,\n" STACKS ",\n  nullif(q.device_id, '') AS device_id\n"
    "FROM device_events e JOIN named_operations o ON o.id = e.operation\n"
    "  LEFT JOIN processes p ON p.id = e.process\n"
    "  LEFT JOIN queues q ON q.id = e.queue LEFT JOIN labels s ON s.id = e.shape;"

    "CREATE VIEW host_sums AS SELECT id, count, unfinished, total_ns, self_ns, min_ns, max_ns,\n"
    "  bytes, per_call_ns AS probe_per_call_ns,\n"
    "  iif(total_ns IS NULL, NULL, total_ns > 0 AND 2 * in_total_ns > total_ns\n"
    "    OR self_ns > 0 AND 2 * in_self_ns > self_ns) AS mostly_probe_cost,\n"
    "  cpu_ns, runnable_ns, blocked_ns\n"
    "FROM (SELECT operation AS id,\n"
    "  sum(iif({call_is_unfinished}, 0, n)) + " UNFINISHED " AS count,\n"
    "  " UNFINISHED " AS unfinished,\n"
    "  sum(iif({call_is_timed}, total_ns, NULL)) AS total_ns,\n"
    "  sum(iif({call_is_timed}, self_ns, NULL)) AS self_ns,\n"
    "  min(iif({call_is_timed}, min_ns, NULL)) AS min_ns,\n"
    "  max(iif({call_is_timed}, max_ns, NULL)) AS max_ns,\n"
    "  sum(iif({call_has_bytes}, bytes, NULL)) AS bytes,\n"
    "  sum(" ON_CPU("total_ns") ") AS cpu_ns,\n"
    "  sum(" RUNNABLE("total_ns") ") AS runnable_ns,\n"
    "  sum(" BLOCKED("total_ns") ") AS blocked_ns\n"
    "FROM (SELECT operation, flags, count AS n, total_ns, self_ns, min_ns, max_ns, bytes,\n"
    "    runnable_ns, blocked_ns FROM total_events\n"
    "  UNION ALL SELECT operation, flags, count, total_ns, self_ns, min_ns, max_ns, bytes,\n"
    "    runnable_ns, blocked_ns FROM sum_events WHERE NOT source\n"
    "  UNION ALL SELECT operation, flags, 1, duration_ns, self_ns, duration_ns, duration_ns,\n"
    "    bytes, runnable_ns, blocked_ns FROM call_events) GROUP BY operation) s\n"
    "  LEFT JOIN (SELECT operation, (total(own_ns) + total(outside_ns)) / total(calls)\n"
    "      AS per_call_ns, total(own_ns) + total(children_ns) AS in_self_ns,\n"
    "      total(own_ns) + total(children_ns) + total(nested_ns) AS in_total_ns\n"
    "    FROM probe_cost_events GROUP BY operation) c ON c.operation = s.id;"

    "CREATE VIEW summary AS SELECT name, object, kind, count, unfinished, total_ns, self_ns,\n"
    "  min_ns, max_ns, bytes, probe_per_call_ns, mostly_probe_cost,\n"
    "  cpu_ns, runnable_ns, blocked_ns\n"
    "FROM host_sums JOIN named_operations USING (id) ORDER BY total_ns DESC;"

    "CREATE VIEW device_summary AS SELECT o.name, o.object, o.kind, o.direction, p.host,\n"
    "  q.device, nullif(q.device_id, '') AS device_id, sum(n) AS count,\n"
    "  sum(total_ns) AS total_ns, min(min_ns) AS min_ns, max(max_ns) AS max_ns,\n"
    "  sum(iif({call_has_bytes}, bytes, NULL)) AS bytes\n"
    "FROM (SELECT operation, process, queue, flags, count AS n, total_ns, min_ns, max_ns, bytes\n"
    "    FROM device_total_events\n"
    "  UNION ALL SELECT operation, process, queue, flags, count, total_ns, min_ns, max_ns, bytes\n"
    "    FROM sum_events WHERE source\n"
    "  UNION ALL SELECT operation, process, queue, flags, 1, duration_ns, duration_ns,\n"
    "    duration_ns, bytes FROM device_events) e\n"
    "  JOIN named_operations o ON o.id = e.operation\n"
    "  LEFT JOIN processes p ON p.id = e.process LEFT JOIN queues q ON q.id = e.queue\n"
    "GROUP BY o.id, p.host, q.device, q.device_id ORDER BY total_ns DESC;"

    "CREATE VIEW stack_text AS WITH RECURSIVE walk (id, text) AS (\n"
    "  SELECT s.id, f.name FROM stacks s JOIN frames f ON f.id = s.frame WHERE s.callers = 0\n"
    "  UNION ALL SELECT s.id, walk.text || ';' || f.name\n"
    "    FROM walk JOIN stacks s ON s.callers = walk.id JOIN frames f ON f.id = s.frame)\n"
    "SELECT id, text FROM walk;"

    "CREATE VIEW warnings AS SELECT DISTINCT l.text FROM note_events e\n"
    "  JOIN labels l ON l.id = e.label WHERE e.type IN ({warnings});";

/*
 * The pieces of a long wait become one row, with the last one's columns: max(seq) chooses that. A
 * wait goes on until its thread runs again, so its last pieces may hold nothing but delay. Waits are
 * counted as in model/waits.c: where they end, or if the thread is still in them at the end.
 */
static const char thread_views[] =
    "CREATE VIEW threads AS SELECT p.host, p.pid, p.name AS process, e.tid, t.text AS thread,\n"
    "  cpu_ns, kernel_ns, runnable_ns, blocked_ns\n"
    "FROM (SELECT process, tid, sum(cpu_ns) AS cpu_ns, sum(kernel_ns) AS kernel_ns,\n"
    "    sum(runnable_ns) AS runnable_ns, sum(blocked_ns) AS blocked_ns\n"
    "  FROM period_events GROUP BY process, tid) e\n" THREAD_OF_E "\n"
    "WHERE cpu_ns OR runnable_ns OR blocked_ns ORDER BY cpu_ns DESC;"

    "CREATE VIEW waits AS WITH\n"
    "  pieces AS (SELECT *, time_ns + cpu_ns + runnable_ns + blocked_ns AS end_ns\n"
    "    FROM period_events),\n"
    "  marked AS (SELECT *, {goes_on} AND lead(seq) OVER thread IS NULL AS unfinished,\n"
    "      {merged} OR NOT (blocked_ns OR wakeups OR {goes_on})\n"
    "      OR end_ns - delay_ns - blocked_ns IS NOT\n"
    "        lag(iif({goes_on} AND NOT {merged}, end_ns, NULL)) OVER thread AS begins\n"
    "    FROM pieces WINDOW thread AS (PARTITION BY process, tid ORDER BY seq)),\n"
    "  numbered AS (SELECT *,\n"
    "      sum(begins) OVER (PARTITION BY process, tid ORDER BY seq) AS number FROM marked)\n"
    "SELECT e.seq, p.host, p.pid, p.name AS process, e.tid, t.text AS thread,\n"
    "  iif({merged}, NULL, " SINCE_START ") AS start_ns,\n"
    "  duration_ns, wakeups + unfinished AS count,\n"
    "  {reason} AS reason,\n  {waited_for} AS waited_for,\n"
    "  unfinished, delay_ns,\n"
    "  iif({by_interrupt}, iif(e.reason = {sleep}, 'timer', 'interrupt'), w.text) AS woken_by,\n"
    "  nullif(waker_tid, 0) AS waker_tid,\n"
    "  iif({borrowed}, NULL, nullif(stack, 0)) AS stack,\n"
    "  iif({borrowed}, nullif(stack, 0), NULL) AS sampled_stack\n"
    "FROM (SELECT max(seq) AS seq, process, tid, stack, label, flags, reason, wakeups, waker_tid,\n"
    "    unfinished, sum(delay_ns) AS delay_ns, sum(blocked_ns) AS duration_ns,\n"
    "    end_ns - sum(delay_ns) - sum(blocked_ns) AS time_ns\n"
    "  FROM numbered GROUP BY process, tid, number HAVING duration_ns OR wakeups) e\n"
    THREAD_OF_E "\n"
    "  LEFT JOIN labels w ON w.id = e.label;";

/* Buckets are numbered as in model/histogram.c, and percentiles are taken as in model/stats.c. */
#define PERCENTILE(p) "min(iif(100 * upto >= " #p " * n, ns, NULL)) AS p" #p "_ns"
static const char sum_views[] =
    "CREATE VIEW intervals AS SELECT e.seq, o.name, o.object, o.kind,\n"
    "  source > 0 AS on_device, p.host, p.pid, p.name AS process, nullif(e.tid, 0) AS tid,\n"
    "  " SINCE_START " AS start_ns, span_ns, count,\n"
    "  iif({call_is_timed}, total_ns, NULL) AS total_ns,\n"
    "  iif({call_is_timed} AND NOT source, self_ns, NULL) AS self_ns,\n"
    "  iif({call_is_timed}, min_ns, NULL) AS min_ns, iif({call_is_timed}, max_ns, NULL) AS max_ns,\n"
    "  iif({call_has_bytes}, bytes, NULL) AS bytes, iif({call_has_flops}, flops, NULL) AS flops,\n"
    "  {call_has_failed} AS failed, {call_is_unfinished} AS unfinished,\n"
    "  {call_is_resumed} AS resumed, s.text AS shape, t.text AS tags, nullif(stack, 0) AS stack,\n"
    "  " ON_CPU("total_ns") " AS cpu_ns,\n"
    "  " RUNNABLE("total_ns") " AS runnable_ns,\n"
    "  " BLOCKED("total_ns") " AS blocked_ns\n"
    "FROM sum_events e JOIN named_operations o ON o.id = e.operation\n"
    "  LEFT JOIN processes p ON p.id = e.process\n"
    "  LEFT JOIN labels s ON s.id = e.shape LEFT JOIN labels t ON t.id = e.tags;"

    "CREATE VIEW buckets AS SELECT seq, (number - 64 * shift) << shift AS low_ns,\n"
    "  ((number - 64 * shift + 1) << shift) - 1 AS high_ns, count\n"
    "FROM (SELECT *, max(0, number / 64 - 1) AS shift FROM (SELECT seq, value AS count,\n"
    "    sum(max(1, -value)) OVER (PARTITION BY seq ORDER BY key) - 1 AS number\n"
    "  FROM sum_events, json_each(histogram)) WHERE count > 0);"

    "CREATE VIEW percentiles AS WITH\n"
    "  durations (operation, on_device, ns, count) AS (\n"
    "    SELECT operation, source > 0, max(min_ns, min(max_ns, (low_ns + high_ns) / 2)), b.count\n"
    "      FROM buckets b JOIN sum_events USING (seq)\n"
    "    UNION ALL SELECT operation, 0, duration_ns, 1 FROM call_events WHERE {call_is_timed}\n"
    "    UNION ALL SELECT operation, 1, duration_ns, 1 FROM device_events),\n"
    "  ranked AS (SELECT *, sum(count) OVER row AS n, sum(count) OVER (row ORDER BY ns) AS upto\n"
    "    FROM durations WINDOW row AS (PARTITION BY operation, on_device))\n"
    "SELECT name, object, kind, on_device, n AS count,\n"
    "  " PERCENTILE(50) ",\n  " PERCENTILE(95) ",\n  " PERCENTILE(99) "\n"
    "FROM ranked JOIN named_operations ON id = operation GROUP BY operation, on_device;"

    "CREATE VIEW call_waits AS SELECT\n"
    "  (SELECT min(seq) FROM (SELECT min(seq) AS seq FROM full_call_events WHERE seq > e.seq\n"
    "    UNION ALL SELECT min(seq) FROM plain_call_events WHERE seq > e.seq)) AS call,\n"
    "  {reason} AS reason,\n  {waited_for} AS waited_for,\n"
    "  count, total_ns, delay_ns, woken_by,\n"
    "  iif(is_estimate, NULL, nullif(stack, 0)) AS stack,\n"
    "  iif(is_estimate, nullif(stack, 0), NULL) AS sampled_stack\n"
    "FROM explanation_events e WHERE NOT is_on_cpu;";
// clang-format on

/* Frees `text`. */
static void fill_in(GString *sql, const char *name, char *text)
{
    g_autofree char *braced = g_strdup_printf("{%s}", name);

    g_string_replace(sql, braced, text, 0);
    g_free(text);
}

static void fill_in_words(GString *sql, const char *name, const char *column,
                          const char *const *words, int count)
{
    g_autoptr(GString) cases = g_string_new(NULL);

    for (int number = 0; number < count; number++) {
        char *one = sqlite3_mprintf(" WHEN %d THEN %Q", number, words[number]);

        g_string_append(cases, words[number] ? one : "");
        sqlite3_free(one);
    }
    fill_in(sql, name, g_strdup_printf("CASE %s%s END", column, cases->str));
}

static void fill_in_waits(GString *sql)
{
#define FLAG(name, flag) fill_in(sql, name, g_strdup_printf("(flags & %d > 0)", flag))
    const char *names[ENUM_END(WAIT_REASONS)];
    const char *words[ENUM_END(WAIT_REASONS)];

    for (int reason = 0; reason < ENUM_END(WAIT_REASONS); reason++) {
        names[reason] = wait_reason_name(reason);
        words[reason] = wait_reason_words(reason);
    }
    fill_in_words(sql, "reason", "e.reason", names, ENUM_END(WAIT_REASONS));
    fill_in_words(sql, "waited_for", "e.reason", words, ENUM_END(WAIT_REASONS));
    fill_in(sql, "sleep", g_strdup_printf("%d", WAIT_SLEEP));
    fill_in(sql, "thread", g_strdup_printf("%d", EVENT_THREAD));
    FLAG("goes_on", PERIOD_STILL_BLOCKED);
    FLAG("merged", PERIOD_MERGED);
    FLAG("borrowed", PERIOD_SAMPLED_STACK);
    FLAG("by_interrupt", PERIOD_BY_INTERRUPT);
}

static void append_views(GString *sql)
{
#define RULE(rule, set, clear)                                                                     \
    fill_in(sql, #rule, g_strdup_printf("(flags & %d = %d)", (set) | (clear), set));
#define WORDS(column, list)                                                                        \
    fill_in_words(sql, column, column, (const char *[])ENUM_ARRAY(list), ENUM_END(list))
    g_string_append(sql, views);
    g_string_append(sql, thread_views);
    g_string_append(sql, sum_views);
    fill_in_waits(sql);
    CALL_RULES(RULE)
    WORDS("kind", OPERATION_KINDS);
    WORDS("backend", BACKENDS);
    WORDS("direction", DIRECTIONS);
    WORDS("source", TIME_SOURCES);
    fill_in(sql, "warnings", g_strdup_printf("%d, %d", EVENT_WARNING, EVENT_UNSEEN));
}

static void append_table(GString *sql, const struct sql_table *table, const char *key)
{
    g_string_append_printf(sql, "CREATE TABLE %s (%s INTEGER PRIMARY KEY", table->name, key);
    for (const struct sql_column *column = table->columns; column->name; column++) {
        const char *type = column->type == COLUMN_TEXT   ? "TEXT"
                           : column->type == COLUMN_REAL ? "REAL"
                                                         : "INTEGER";

        g_string_append_printf(sql, ", %s %s", column->name, type);
    }
    g_string_append(sql, ");");
}

char *recording_schema_sql(void)
{
    GString *sql = g_string_new(NULL);

    g_string_printf(sql, "BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d; %s",
                    RECORDING_APPLICATION_ID, RECORDING_VERSION, about);
    for (int table = 0; table < TABLE_COUNT; table++)
        append_table(sql, &catalog_tables[table], "id");
    for (const struct sql_table *table = event_tables; table->name; table++)
        append_table(sql, table, "seq");
    append_views(sql);
    return g_string_free(g_string_append(sql, "COMMIT;"), FALSE);
}
