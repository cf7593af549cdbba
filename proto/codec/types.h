// The wire's enums, lists and tensors, and the engine's.

#ifndef ADAPTPOOL_PROTO_CODEC_TYPES_H_
#define ADAPTPOOL_PROTO_CODEC_TYPES_H_

#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "adaptpool/dtype.h"
#include "adaptpool/spec.h"
#include "adaptpool/tensor.h"
#include "adaptpool/v1/pooling.pb.h"

namespace adaptpool::wire {

static_assert(std::endian::native == std::endian::little,
              "tensors go on the wire as they lie in memory");

inline constexpr std::pair<DType, v1::Dtype> kDTypeNumbers[] = {
    {DType::kFloat32, v1::DTYPE_FLOAT32}, {DType::kFloat64, v1::DTYPE_FLOAT64},
    {DType::kFloat16, v1::DTYPE_FLOAT16}, {DType::kBFloat16, v1::DTYPE_BFLOAT16},
    {DType::kInt8, v1::DTYPE_INT8},       {DType::kInt16, v1::DTYPE_INT16},
    {DType::kInt32, v1::DTYPE_INT32},     {DType::kInt64, v1::DTYPE_INT64},
    {DType::kUInt8, v1::DTYPE_UINT8},     {DType::kUInt16, v1::DTYPE_UINT16},
    {DType::kUInt32, v1::DTYPE_UINT32},   {DType::kUInt64, v1::DTYPE_UINT64},
};

inline constexpr std::pair<Reduction, v1::Reduction> kReductionNumbers[] = {
    {Reduction::kMax, v1::REDUCTION_MAX},   {Reduction::kMin, v1::REDUCTION_MIN},
    {Reduction::kAvg, v1::REDUCTION_AVG},   {Reduction::kSum, v1::REDUCTION_SUM},
    {Reduction::kMode, v1::REDUCTION_MODE}, {Reduction::kMedian, v1::REDUCTION_MEDIAN},
};

inline constexpr std::pair<WindowRule, v1::WindowRule> kWindowRuleNumbers[] = {
    {WindowRule::kOverlap, v1::WINDOW_RULE_OVERLAP},
    {WindowRule::kArea, v1::WINDOW_RULE_AREA},
};

template <typename Value, typename Number, size_t kSize>
constexpr Number ToNumber(const std::pair<Value, Number> (&table)[kSize], Value value) {
  for (const auto& entry : table) {
    if (entry.first == value) return entry.second;
  }
  return Number{};
}

// An unspecified or unknown number has no value.
template <typename Value, typename Number, size_t kSize>
constexpr std::optional<Value> FromNumber(const std::pair<Value, Number> (&table)[kSize],
                                          int32_t number) {
  for (const auto& entry : table) {
    if (entry.second == number) return entry.first;
  }
  return std::nullopt;
}

using List = google::protobuf::RepeatedField<int64_t>;

inline std::vector<int64_t> ToVector(const List& list) { return {list.begin(), list.end()}; }

inline void SetList(std::span<const int64_t> entries, List& list) {
  list.Assign(entries.begin(), entries.end());
}

// With no elements.
inline v1::Tensor ToMessage(const TensorInfo& info) {
  v1::Tensor message;
  message.set_dtype(ToNumber(kDTypeNumbers, info.dtype));
  SetList(info.shape, *message.mutable_shape());
  return message;
}

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_TYPES_H_
