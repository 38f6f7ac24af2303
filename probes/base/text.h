/* Values and untrusted bytes as text that is safe on a terminal. */
#ifndef PROBES_BASE_TEXT_H
#define PROBES_BASE_TEXT_H

#include <tapvm/base.h>

/*
 * Valid UTF-8, with control and invalid bytes as \xNN. Controls include C1, line separators and
 * the marks that reorder text. Printable text comes back unchanged. From malloc; NULL without
 * memory.
 */
char *text_printable(const void *bytes, size_t size);

/* The longest prefix of valid UTF-8 `text`, of at most `limit` bytes, that cuts no character. */
size_t text_fitting_size(const char *text, size_t limit);

bool text_is_control(uint32_t character);
bool text_is_utf8(const void *bytes, size_t size);
/* The size of the character at `bytes`, or 0 if it is not UTF-8 (RFC 3629). One is available. */
size_t text_decode(const uint8_t *bytes, size_t available, uint32_t *character);

/* The terminal columns that printable text takes, whatever the locale: CJK takes two. */
size_t text_width(const char *text);

/* The field width that makes printf's "%-*s" pad printable `text` to `columns`. */
int text_field_width(const char *text, size_t columns);

/* Skips white space at both ends: moves *text, and returns the size that is left. */
size_t text_trim(const char **text, size_t size);

/* Whether `size` bytes spell `word`, apart from letter case and white space at the ends. */
bool text_is_word(const char *text, size_t size, const char *word);

/*
 * Spells a name as Go's linker does in the name section: an underscore stands for each character
 * but ASCII's letters, digits and dot. `to` has room for `size` bytes and a NUL, which is returned.
 */
char *text_underscored(char *to, const char *text, size_t size);

/* "i32", "funcref" … */
const char *type_name(tapvm_type type);

/* "interpreted" or "compiled" */
/* Of a frame that only a goroutine's own stack has, so that no tier runs it now. */
#define TIER_SUSPENDED ((tapvm_tier)2)

const char *tier_name(tapvm_tier tier);

/* snprintf for fractions: they get a point, whatever locale an embedder has set. */
void text_format(char *text, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define VALUE_TEXT_SIZE 64

/* Without its type: "-1", "0.1", "nan", "null". Floats read back exactly. Returns `text`. */
char *value_text(const tapvm_value *value, char text[static VALUE_TEXT_SIZE]);

#endif
