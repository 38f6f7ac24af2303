/* `tapvm dump`: lists a module, or the instruction set. */
#ifndef VM_CLI_DUMP_H
#define VM_CLI_DUMP_H

/* argv[0] is "dump". Returns the exit status. */
int dump_command(int argc, char **argv);

#endif
