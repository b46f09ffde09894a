/* Access to unaligned items of a working type. This is a template: see instantiate.h. */
#include <string.h>

#include "core/compiler.h"

FK_INLINE ITEM NAME(get)(const char *line, ptrdiff_t index) {
    ITEM item;
    memcpy(&item, line + index * (ptrdiff_t)sizeof item, sizeof item);
    return item;
}

FK_INLINE void NAME(put)(char *line, ptrdiff_t index, ITEM item) {
    memcpy(line + index * (ptrdiff_t)sizeof item, &item, sizeof item);
}
