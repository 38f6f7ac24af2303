#include "probes/base/places.h"

#include "probes/base/json.h"

json_t *places_item(const tapvm_place *places, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *place = json_pack("[IIi]", (json_int_t)places[i].id, (json_int_t)places[i].offset,
                                  (int)places[i].tier);
        list = with_item(list, place);
    }
    return list;
}
