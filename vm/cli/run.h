/* `tapvm run` */
#ifndef VM_CLI_RUN_H
#define VM_CLI_RUN_H

/* argv[0] is "run". Returns the exit status, unless the process dies of a signal. */
int run_command(int argc, char **argv);

#endif
