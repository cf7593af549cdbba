// The wire's enums and the engine's. An unspecified or unknown number has no engine value.

#ifndef ADAPTPOOL_PROTO_CODEC_TYPES_H_
#define ADAPTPOOL_PROTO_CODEC_TYPES_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "adaptpool/dtype.h"
#include "adaptpool/spec.h"
#include "adaptpool/v1/pooling.pb.h"

namespace adaptpool::wire {

inline constexpr std::pair<DType, v1::Dtype> kDTypeNumbers[] = {
    {DType::kFloat32, v1::DTYPE_FLOAT32}, {DType::kFloat64, v1::DTYPE_FLOAT64},
    {DType::kFloat16, v1::DTYPE_FLOAT16}, {DType::kBFloat16, v1::DTYPE_BFLOAT16},
    {DType::kInt8, v1::DTYPE_INT8},       {DType::kInt16, v1::DTYPE_INT16},
    {DType::kInt32, v1::DTYPE_INT32},     {DType::kInt64, v1::DTYPE_INT64},
    {DType::kUInt8, v1::DTYPE_UINT8},     {DType::kUInt16, v1::DTYPE_UINT16},
    {DType::kUInt32, v1::DTYPE_UINT32},   {DType::kUInt64, v1::DTYPE_UINT64},
};

inline constexpr std::pair<Reduction, v1::Reduction> kReductionNumbers[] = {
    {Reduction::kMax, v1::REDUCTION_MAX},
    {Reduction::kMin, v1::REDUCTION_MIN},
    {Reduction::kAvg, v1::REDUCTION_AVG},
};

template <typename Value, typename Number, size_t kSize>
constexpr int32_t ToNumber(const std::pair<Value, Number> (&table)[kSize], Value value) {
  for (const auto& entry : table) {
    if (entry.first == value) return entry.second;
  }
  return 0;
}

template <typename Value, typename Number, size_t kSize>
constexpr std::optional<Value> FromNumber(const std::pair<Value, Number> (&table)[kSize],
                                          int32_t number) {
  for (const auto& entry : table) {
    if (entry.second == number) return entry.first;
  }
  return std::nullopt;
}

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_TYPES_H_
