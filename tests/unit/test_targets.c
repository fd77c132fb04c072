#include "process/comm.h"
#include "process/workload.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define SHORT_ID "0123456789ab"

static bool matches(const char *glob, const char *name)
{
    g_autoptr(GArray) globs = comm_globs_new();

    assert_true(comm_add_glob(globs, glob, NULL));
    return comm_matches(globs, name);
}

static char *random_text(GRand *random, const char *letters, int least)
{
    char *text = g_malloc0(KP_NAME_BYTES);

    for (int i = g_rand_int_range(random, least, KP_NAME_BYTES); i-- > 0;)
        text[i] = letters[g_rand_int_range(random, 0, (int)strlen(letters))];
    return text;
}

static void globs_match_as_in_glib(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int matched = 0;

    for (int i = 0; i < 5000; i++) {
        g_autofree char *glob = random_text(random, "ab**?", 1);
        g_autofree char *name = random_text(random, "ab", 0);

        assert_int_equal(matches(glob, name), g_pattern_match_simple(glob, name));
        matched += matches(glob, name);
    }
    assert_in_range(matched, 500, 4500);
    assert_true(matches("caf\xc3\xa9", "caf\xc3\xa9"));
}

static void a_long_name_is_cut_as_the_kernel_cuts_it(G_GNUC_UNUSED void **state)
{
    g_autoptr(GArray) globs = comm_globs_new();

    assert_true(matches("systemd-journald", "systemd-journal"));
    assert_true(matches("systemd-j?urnald*x", "systemd-journal"));
    assert_false(matches("systemd-journald", "systemd-journa"));
    assert_true(comm_is_cut("systemd-journald"));
    assert_false(comm_is_cut("systemd-journal") || comm_is_cut("systemd-journal*"));
    /* Any name of full length could go on like that. */
    assert_false(matches("*worker", "systemd-journal"));
    assert_false(comm_add_glob(globs, "*systemd-journald", NULL));
    assert_false(comm_add_glob(globs, "", NULL));
    for (int i = 0; i <= KP_MAX_COMM_GLOBS; i++)
        assert_int_equal(comm_add_glob(globs, "a", NULL), i < KP_MAX_COMM_GLOBS);
}

static void cgroups_name_containers_and_units(G_GNUC_UNUSED void **state)
{
    static const struct {
        const char *cgroups, *container, *unit;
    } cases[] = {
        {"0::/\n", NULL, NULL},
        {"", NULL, NULL},
        {"0::/system.slice/nginx.service\n", NULL, "nginx.service"},
        {"0::/system.slice/systemd-udevd.service/udev\n", NULL, "systemd-udevd.service"},
        {"0::/user.slice/user-1.slice/user@1.service/app.slice/a.scope\n", NULL, "a.scope"},
        {"0::/system.slice/docker-" ID ".scope\n", SHORT_ID, NULL},
        {"0::/../../system.slice/docker-" ID ".scope\n", SHORT_ID, NULL},
        {"0::/docker/" ID "/system.slice/cron.service\n", SHORT_ID, "cron.service"},
        {"0::/kubepods.slice/kubepods-pod1_2.slice/cri-containerd-" ID ".scope\n", SHORT_ID, NULL},
        {"0::/system.slice/containerd.service/a.slice:cri-containerd:" ID "\n", SHORT_ID, NULL},
        {"0::/machine.slice/libpod-" ID ".scope/container\n", SHORT_ID, NULL},
        {"0::/machine.slice/libpod-conmon-" ID ".scope\n", NULL, "libpod-conmon-" ID ".scope"},
        {"0::/lxc.payload.web/init.scope\n", "web", "init.scope"},
        {"0::/jobs/" ID "0\n", NULL, NULL},
        {"2:pids:/system.slice\n1:name=systemd:/system.slice/a.service\n0::/\n", NULL, "a.service"},
        {"2:pids:/docker/" ID "\n0::/\n", SHORT_ID, NULL},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct workload found = workload_parse(cases[i].cgroups);

        assert_string_equal(found.container ?: "none", cases[i].container ?: "none");
        assert_string_equal(found.unit ?: "none", cases[i].unit ?: "none");
        workload_clear(&found);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(globs_match_as_in_glib),
        cmocka_unit_test(a_long_name_is_cut_as_the_kernel_cuts_it),
        cmocka_unit_test(cgroups_name_containers_and_units),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
