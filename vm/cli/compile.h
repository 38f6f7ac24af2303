/* `tapvm compile` */
#ifndef VM_CLI_COMPILE_H
#define VM_CLI_COMPILE_H

/* argv[0] is "compile". Returns the exit status. */
int compile_command(int argc, char **argv);

#endif
