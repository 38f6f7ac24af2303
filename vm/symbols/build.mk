# Only libiberty's demanglers are linked, statically. libdw is opened at first use; see libdw.c.
# The demanglers' licence allows that without conditions; their character tables are LGPL.
LIBRARY_LIBS += -liberty -ldl
