/* All that the host asks of the framework. unobserved.c is the same with nothing behind it. */
#ifndef OBSERVE_H
#define OBSERVE_H

#include <lua.h>

/* Takes the report options out of the arguments. It lasts until the process exits. */
void observe_process(int *argc, char **argv);

/* Once the standard libraries are open, and before the script is loaded. */
void observe_state(lua_State *L);

/* From the message handler, while the stack stands: this error will end the script. */
void observe_error(lua_State *L, const char *message);

#endif
