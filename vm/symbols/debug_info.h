/* What a module keeps in order to answer the questions about sources in symbols.h. */
#ifndef VM_SYMBOLS_DEBUG_INFO_H
#define VM_SYMBOLS_DEBUG_INFO_H

/* Reads nothing yet. NULL without memory. */
struct debug_info *debug_info_new(void);
void debug_info_free(struct debug_info *info);

#endif
