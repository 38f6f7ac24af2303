/* What a VM says is wrong with one of its modules. */
#ifndef BPF_TAPSTAT_OS_MODULE_WARNING_H
#define BPF_TAPSTAT_OS_MODULE_WARNING_H

/* Shows it once, however many processes run the module. An empty one is not shown. */
void warn_of_module(const char *module, const char *warning);

#endif
