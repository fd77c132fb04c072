#include "base/invoker.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

static bool id_from_environment(const char *variable, guint64 *id)
{
    const char *text = g_getenv(variable);

    return text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32 - 1, id, NULL);
}

struct identity invoker(void)
{
    guint64 uid = 0;
    guint64 gid = 0;

    if (getuid() == 0 && id_from_environment("SUDO_UID", &uid) &&
        id_from_environment("SUDO_GID", &gid))
        return (struct identity){(uid_t)uid, (gid_t)gid};
    return (struct identity){getuid(), getgid()};
}

bool identity_assume(struct identity identity, GError **error)
{
    if (identity.uid == getuid() && identity.gid == getgid())
        return true;
    const struct passwd *user = getpwuid(identity.uid);
    if ((user ? initgroups(user->pw_name, identity.gid) : setgroups(0, NULL)) != 0 ||
        setgid(identity.gid) != 0 || setuid(identity.uid) != 0)
        return fail(error, "cannot become user %u: %s", identity.uid, g_strerror(errno));
    return true;
}
