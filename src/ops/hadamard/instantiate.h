/* Includes TEMPLATE once per working type. Integers are unsigned, so that their sums wrap. */

#define SUFFIX f32
#define ITEM float
#define FLOATING 1
#include TEMPLATE
#undef SUFFIX
#undef ITEM

#define SUFFIX f64
#define ITEM double
#include TEMPLATE
#undef SUFFIX
#undef ITEM
#undef FLOATING

#define SUFFIX u32
#define ITEM uint32_t
#define FLOATING 0
#include TEMPLATE
#undef SUFFIX
#undef ITEM

#define SUFFIX u64
#define ITEM uint64_t
#include TEMPLATE
#undef SUFFIX
#undef ITEM
#undef FLOATING

#undef TEMPLATE
