/* Turns a guest's fault on a guard page into a trap. */
#ifndef VM_API_FAULTS_H
#define VM_API_FAULTS_H

/* Once for the process. Any other fault goes to the handler that was there before. */
void faults_install_handlers(void);

#endif
