/* A lifted value: what the host sees of a component's argument or result. Its type is apart. */
#ifndef VM_COMPONENT_WIT_VALUE_H
#define VM_COMPONENT_WIT_VALUE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/*
 *     bool, integers, char, flags    `number`, or `signed_number`; flags are bits
 *     string                         `size` bytes of UTF-8 at `text`
 *     list of integers               `size` elements at `data`, as in memory. So is a list of
 *                                    records or tuples that have only integers and no padding
 *     other list, record, tuple      `size` values at `items`, as in any list of fixed length
 *     variant, enum, option, result  the case's number in `tag`, and its `payload` if it has one.
 *                                    `none` and `ok` are 0, `some` and `err` are 1
 *     own, borrow                    the host's `object`, or a guest's representation in `number`
 */
struct wit_value {
    union {
        uint32_t size;
        uint32_t tag;
    };
    uint8_t source; /* private: how a string that goes from guest to guest is encoded */
    union {
        uint64_t number;
        int64_t signed_number;
        float f32;
        double f64;
        const char *text;
        const void *data;
        const struct wit_value *items;
        const struct wit_value *payload;
        void *object;
    };
};

/* These copy nothing, and what they make lasts to the end of the enclosing block. */
#define WIT_NUMBER(value) ((struct wit_value){.number = (uint64_t)(value)})
#define WIT_OBJECT(pointer) wit_object(pointer)
#define WIT_DATA(pointer, count) ((struct wit_value){.size = (uint32_t)(count), .data = (pointer)})
#define WIT_LIST(values, count) ((struct wit_value){.size = (uint32_t)(count), .items = (values)})
#define WIT_RECORD(...) ((struct wit_value){.items = (const struct wit_value[]){__VA_ARGS__}})
#define WIT_TUPLE WIT_RECORD
#define WIT_ENUM(number) ((struct wit_value){.tag = (uint32_t)(number)})
#define WIT_CASE(number, value)                                                                    \
    ((struct wit_value){.tag = (uint32_t)(number), .payload = (const struct wit_value[]){value}})
#define WIT_NONE WIT_ENUM(0)
#define WIT_SOME(value) WIT_CASE(1, value)
#define WIT_OK(value) WIT_CASE(0, value)
#define WIT_ERR(value) WIT_CASE(1, value)
#define WIT_OK_EMPTY WIT_ENUM(0)
#define WIT_ERR_EMPTY WIT_ENUM(1)

/* Out of line, or a static analyser takes a pointer that goes into the union for a leak. */
struct wit_value wit_object(void *object);

static inline struct wit_value wit_string(const char *text)
{
    return WIT_DATA(text, strlen(text));
}

#endif
