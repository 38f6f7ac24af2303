/* The names in WASI 0.2, to catch a slip in a command line. Those shown come from the VM. */
#ifndef BPF_TAPSTAT_VALUES_PREVIEW2_FUNCTIONS_H
#define BPF_TAPSTAT_VALUES_PREVIEW2_FUNCTIONS_H

struct preview2_function {
    const char *name;
    const char *parameters[6]; /* up to a NULL */
};

/* Up to one without a name. Functions of one name in several interfaces share a row. */
extern const struct preview2_function PREVIEW2_FUNCTIONS[];

#endif
