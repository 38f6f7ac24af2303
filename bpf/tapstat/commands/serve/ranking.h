/* Functions or opcodes, by their instructions in the last few of the page's samples. */
#ifndef BPF_TAPSTAT_COMMANDS_SERVE_RANKING_H
#define BPF_TAPSTAT_COMMANDS_SERVE_RANKING_H

#include "bpf/programs/serve.h"
#include "bpf/tapstat/commands/serve/sheet.h"

/* This many keep the order steady enough to read. */
#define RANKED_SAMPLES 5

struct sheet ranking_empty(void);

/* `names` are a name and any spelling of it in the source. False if it found no row. */
bool ranking_add(struct sheet *ranking, struct row_key names, uint32_t tier,
                 const struct tally *tally, bool may_add);

/* Ends a sample, and sorts. */
void ranking_advance(struct sheet *ranking, uint64_t sample, size_t most_rows);

/* Adds the first rows of `part`. With a `module`, they stay apart from those of other modules. */
void ranking_merge(struct sheet *whole, const struct sheet *part, const char *module,
                   size_t most_rows);

/* Sorts, and gives the first rows. NULL without memory. */
json_t *ranking_json(struct sheet *ranking, const char *amount_key, size_t most_rows);

#endif
