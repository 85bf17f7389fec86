/* What <cstdint> and its kin give: the names of elcore.h, in namespace std too. */
#pragma once
#include "elcore.h"

#undef abs
#undef fabs
#undef sqrt
template <typename T> static inline T abs(T value) { return value <= 0 ? 0 - value : value; }
static inline float fabs(float value) { return __builtin_fabsf(value); }
static inline float sqrt(float value) { return __builtin_sqrtf(value); }
template <typename T> static inline double fabs(T value) { return __builtin_fabs(value); }
template <typename T> static inline double sqrt(T value) { return __builtin_sqrt(value); }

namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t;
using ::intptr_t, ::uintptr_t, ::size_t, ::ptrdiff_t, ::va_list;
using ::memcpy, ::memmove, ::memset, ::memcmp, ::strlen, ::strcmp;
using ::printf, ::puts, ::exit, ::abort, ::abs, ::fabs, ::sqrt;
}
