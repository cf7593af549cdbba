// Arithmetic on counts, which are never negative.

#ifndef ADAPTPOOL_CORE_BASE_ARITHMETIC_H_
#define ADAPTPOOL_CORE_BASE_ARITHMETIC_H_

#include <cstdint>

namespace adaptpool::internal {

inline int64_t CeilDiv(int64_t a, int64_t b) { return a / b + (a % b == 0 ? 0 : 1); }

inline int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

inline int64_t SaturatingAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

inline int64_t SaturatingMul(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

struct Quotient {
  int64_t floor = 0;
  int64_t remainder = 0;

  int64_t ceil() const { return floor + (remainder == 0 ? 0 : 1); }
};

// a * b / c, exactly, however large the product. The quotient must fit.
inline Quotient MulDiv(int64_t a, int64_t b, int64_t c) {
  int64_t product = 0;
  if (!__builtin_mul_overflow(a, b, &product)) return {product / c, product % c};
  __extension__ using Wide = __int128;
  const Wide wide = Wide{a} * b;
  return {static_cast<int64_t>(wide / c), static_cast<int64_t>(wide % c)};
}

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_BASE_ARITHMETIC_H_
