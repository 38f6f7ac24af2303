/* In place of the other files, for the host that `make bench` compares with. */
#include "observe.h"

void observe_process(int *argc, char **argv)
{
    (void)argc;
    (void)argv;
}

void observe_state(lua_State *L)
{
    (void)L;
}

void observe_error(lua_State *L, const char *message)
{
    (void)L;
    (void)message;
}
