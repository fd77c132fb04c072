#include "peak/write.h"

#include "base/text.h"
#include "output/json.h"

#include <math.h>

#define TIME_COLUMN 9

static const struct {
    const char *title;
    const char *unit;
    const char *key;
} kinds[PEAK_KIND_COUNT] = {
    [PEAK_TO_DEVICE] = {"to device", "GB/s", "h2d_gbps"},
    [PEAK_FROM_DEVICE] = {"from device", "GB/s", "d2h_gbps"},
    [PEAK_ON_DEVICE] = {"on device", "GB/s", "d2d_gbps"},
    [PEAK_COMPUTE] = {"compute, FP32", "GFLOP/s", "gflops"},
};

static void write_rate(FILE *out, int indent, const char *title, double rate, enum peak_kind kind)
{
    fprintf(out, "%*s%-*s", indent, "", 19 - indent, title);
    if (isnan(rate))
        fprintf(out, " not measured");
    else
        fprintf(out, "%8.*f %s", rate < 10 ? 2 : rate < 1000, rate, kinds[kind].unit);
}

static void write_test_row(FILE *out, const struct peak_test *test)
{
    const struct figures *times = &test->times;
    const double columns[] = {times->median_ns, times->mean_ns, times->stddev_ns, times->min_ns,
                              times->p95_ns,    times->p99_ns,  times->max_ns};

    write_rate(out, 4, test->name, peak_test_rate(test), test->kind);
    if (test->count && test->kind != PEAK_COMPUTE)
        fputs("   ", out);
    for (size_t i = 0; test->count && i < G_N_ELEMENTS(columns); i++) {
        g_autofree char *time = text_duration(columns[i]);

        fprintf(out, "%*s%s", (int)(TIME_COLUMN - g_utf8_strlen(time, -1)), "", time);
    }
    fputc('\n', out);
}

void peaks_write_text(FILE *out, const struct peak_results *results)
{
    for (unsigned d = 0; d < results->devices->len; d++) {
        const struct device_peaks *peaks = g_ptr_array_index(results->devices, d);

        fprintf(out, "Device %u: %s\n\n", peaks->number, peaks->name);
        fprintf(out, "%35s%9s%9s%9s%9s%9s%9s%9s\n", "", "median", "mean", "stddev", "min", "p95",
                "p99", "max");
        for (enum peak_kind kind = 0; kind < PEAK_KIND_COUNT; kind++) {
            write_rate(out, 2, kinds[kind].title, peak_rate(peaks, kind), kind);
            fputc('\n', out);
            for (size_t i = 0; i < PEAK_TEST_COUNT; i++)
                if (peaks->tests[i].kind == kind)
                    write_test_row(out, &peaks->tests[i]);
        }
        fputc('\n', out);
    }
    fprintf(out, "A rate is that of the median run; of each test, %u timed after %u to warm up.\n",
            results->plan.iterations, results->plan.warmup);
}

static void write_test(struct json *json, const struct peak_test *test)
{
    const bool computes = test->kind == PEAK_COMPUTE;

    json_object(json, NULL);
    json_text(json, "name", test->name);
    json_text(json, "peak", kinds[test->kind].key);
    json_count_if(json, computes ? "flops" : "bytes", test->count, test->work);
    json_number(json, computes ? "gflops" : "gbps", peak_test_rate(test));
    json_count_if(json, "vector_width", test->width, test->width);
    json_object(json, "device");
    json_count(json, "count", test->count);
    json_number(json, "total_ns", test->times.total_ns);
    json_number(json, "min_ns", test->times.min_ns);
    json_number(json, "max_ns", test->times.max_ns);
    json_number(json, "mean_ns", test->times.mean_ns);
    json_number(json, "median_ns", test->times.median_ns);
    json_number(json, "stddev_ns", test->times.stddev_ns);
    json_number(json, "p95_ns", test->times.p95_ns);
    json_number(json, "p99_ns", test->times.p99_ns);
    json_object_end(json);
    json_object_end(json);
}

static void write_device(struct json *json, const struct device_peaks *peaks)
{
    json_object(json, NULL);
    json_count(json, "number", peaks->number);
    json_text(json, "name", peaks->name);
    json_text(json, "driver", peaks->driver);
    for (enum peak_kind kind = 0; kind < PEAK_KIND_COUNT; kind++)
        json_number(json, kinds[kind].key, peak_rate(peaks, kind));
    json_array(json, "tests");
    for (size_t i = 0; i < PEAK_TEST_COUNT; i++)
        write_test(json, &peaks->tests[i]);
    json_array_end(json);
    json_object_end(json);
}

void peaks_write_json(FILE *out, const struct peak_results *results)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *timestamp = g_date_time_format_iso8601(now);
    struct json *json = json_new(out, JSON_INDENTED);

    json_object(json, NULL);
    json_count(json, "schema", 1);
    json_text(json, "timestamp", timestamp);
    json_count(json, "warmup", results->plan.warmup);
    json_count(json, "iterations", results->plan.iterations);
    json_array(json, "devices");
    for (unsigned i = 0; i < results->devices->len; i++)
        write_device(json, g_ptr_array_index(results->devices, i));
    json_array_end(json);
    json_array(json, "warnings");
    for (unsigned i = 0; i < results->warnings->len; i++)
        json_text(json, NULL, g_ptr_array_index(results->warnings, i));
    json_array_end(json);
    json_object_end(json);
    json_free(json);
}
