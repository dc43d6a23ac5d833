// Linked only into the static binary. The host's nsswitch.conf may name plugins, such as
// systemd's or LDAP's, and loading one that was built for another glibc crashes a static
// program. So it keeps to the sources that glibc has built in.
#include <nss.h>

__attribute__((constructor)) static void keep_to_built_in_sources(void)
{
	__nss_configure_lookup("passwd", "files");
	__nss_configure_lookup("group", "files");
	__nss_configure_lookup("initgroups", "files");
	__nss_configure_lookup("services", "files");
	__nss_configure_lookup("hosts", "files dns");
}
