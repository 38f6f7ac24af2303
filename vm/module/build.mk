# Only libiberty's demanglers are linked, statically. libdw is opened at first use; see libdw.c.
LIBRARY_LIBS += -liberty -ldl
