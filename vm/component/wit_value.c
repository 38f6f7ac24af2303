#include "vm/component/wit_value.h"

struct wit_value wit_object(void *object)
{
    return (struct wit_value){.object = object};
}
