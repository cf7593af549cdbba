// Both sides are brought to one normal form and compared as bytes: the generated parser's message
// by the rules below, and the decoder's request by encoding it. So the encoder is checked too.

#include "tests/proto/codec/request_oracle.h"

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/v1/pooling.pb.h"
#include "proto/codec/request.h"
#include "tests/proto/codec/message_bytes.h"

namespace adaptpool::test {
namespace {

template <typename Message>
bool HasUnknownFields(const Message& message) {
  Message known = message;
  known.DiscardUnknownFields();
  return known.ByteSizeLong() != message.ByteSizeLong();
}

// By name, so as not to share the codec's table.
std::optional<TensorInfo> InfoOf(const v1::Tensor& tensor) {
  if (!v1::Dtype_IsValid(tensor.dtype())) return std::nullopt;
  const std::string name = absl::AsciiStrToLower(v1::Dtype_Name(tensor.dtype()));
  const std::optional<DType> dtype = ParseDType(name.substr(name.find('_') + 1));
  if (!dtype) return std::nullopt;
  TensorInfo info = {*dtype, {tensor.shape().begin(), tensor.shape().end()}};
  return ByteSize(info).ok() ? std::optional(info) : std::nullopt;
}

// Turns `values` into `data`. Like the other Normalize functions, false if the message is invalid.
bool NormalizeTensor(v1::Tensor& tensor, v1::Dtype default_dtype) {
  if (tensor.data().empty() && tensor.dtype() == v1::DTYPE_UNSPECIFIED) {
    tensor.set_dtype(default_dtype);
  }
  const std::optional<TensorInfo> info = InfoOf(tensor);
  if (!info || (!tensor.data().empty() && !tensor.values().empty())) return false;
  for (const double value : tensor.values()) {
    std::byte element[sizeof(double)];
    if (!StoreFromDouble(info->dtype, value, element)) return false;
    if (std::isfinite(value) && std::isinf(LoadAsDouble(info->dtype, element))) return false;
    tensor.mutable_data()->append(reinterpret_cast<char*>(element), SizeOf(info->dtype));
  }
  tensor.clear_values();
  return CheckByteSize(*info, tensor.data().size()).ok();
}

bool NormalizeRegions(v1::Tensor& tensor) {
  if (!NormalizeTensor(tensor, v1::DTYPE_FLOAT64)) return false;
  const auto boxes = RegionsFromTensor({*InfoOf(tensor), std::as_bytes(std::span(tensor.data()))});
  if (!boxes.ok()) return false;
  tensor.Clear();
  tensor.add_shape(std::ssize(*boxes));
  tensor.add_shape(5);
  for (const Region& box : *boxes) {
    for (const double entry : {static_cast<double>(box.batch), box.x1, box.y1, box.x2, box.y2}) {
      tensor.add_values(entry);
    }
  }
  return NormalizeTensor(tensor, v1::DTYPE_FLOAT64);
}

bool NormalizeSpans(v1::Tensor& tensor) {
  if (!NormalizeTensor(tensor, v1::DTYPE_INT64)) return false;
  const auto spans = SpansFromTensor({*InfoOf(tensor), std::as_bytes(std::span(tensor.data()))});
  if (!spans.ok()) return false;
  tensor.set_dtype(v1::DTYPE_INT64);
  tensor.clear_data();
  for (const auto& [start, end] : *spans) {
    const int64_t row[] = {start, end};
    tensor.mutable_data()->append(reinterpret_cast<const char*>(row), sizeof row);
  }
  return true;
}

bool NormalizeIgnore(v1::Spec& spec) {
  // On its way through a long double, a signalling NaN becomes a quiet one.
  if (std::isnan(spec.ignore())) spec.set_ignore(spec.ignore() + spec.ignore());
  if (spec.has_ignore() + spec.has_ignore_int64() + spec.has_ignore_uint64() > 1) return false;
  if (spec.has_ignore_uint64() && spec.ignore_uint64() <= INT64_MAX) {
    spec.set_ignore_int64(static_cast<int64_t>(spec.ignore_uint64()));
    spec.clear_ignore_uint64();
  }
  if (!spec.has_ignore_int64() && !spec.has_ignore_uint64()) return true;
  const auto whole = static_cast<long double>(spec.ignore_int64()) + spec.ignore_uint64();
  if (static_cast<double>(whole) == whole) {
    spec.set_ignore(static_cast<double>(whole));
    spec.clear_ignore_int64();
    spec.clear_ignore_uint64();
  }
  return true;
}

bool NormalizeSpec(v1::Spec& spec) {
  if (!NormalizeIgnore(spec) || !std::ranges::all_of(*spec.mutable_spans(), NormalizeSpans)) {
    return false;
  }
  if (spec.has_mask() && !NormalizeTensor(*spec.mutable_mask(), v1::DTYPE_UINT8)) return false;
  if (spec.has_weights() && !NormalizeTensor(*spec.mutable_weights(), v1::DTYPE_FLOAT64)) {
    return false;
  }
  if (spec.index_dtype() == v1::DTYPE_INT64) spec.clear_index_dtype();
  if (spec.spatial_scale() == 1) spec.clear_spatial_scale();
  return spec.reduction() != v1::REDUCTION_UNSPECIFIED && v1::Reduction_IsValid(spec.reduction()) &&
         v1::Dtype_IsValid(spec.index_dtype()) && v1::Dtype_IsValid(spec.output_dtype()) &&
         v1::WindowRule_IsValid(spec.windows()) &&
         (!spec.has_regions() || NormalizeRegions(*spec.mutable_regions()));
}

bool NormalizeRequest(v1::PoolRequest& request, bool is_header) {
  if (HasUnknownFields(request) || request.has_input() == request.has_file()) return false;
  if (!std::ranges::all_of(*request.mutable_specs(), NormalizeSpec)) return false;
  if (request.has_file()) return true;
  v1::Tensor& input = *request.mutable_input();
  return is_header ? InfoOf(input) && input.data().empty() && input.values().empty()
                   : NormalizeTensor(input, v1::DTYPE_FLOAT32);
}

Verdict Compare(const absl::Status& status, bool valid) {
  // The limits are the codec's own, and have their own tests.
  if (status.ok() == valid || absl::IsResourceExhausted(status)) return {status.ok()};
  return {status.ok(),
          valid ? "refused a valid message: " + status.ToString() : "accepted an invalid message"};
}

Verdict Compare(const wire::Request& decoded, v1::PoolRequest expected, bool is_header = false) {
  const bool has_values = !expected.input().values().empty();
  Verdict verdict = Compare(decoded.status, NormalizeRequest(expected, is_header));
  if (!verdict.accepted || !verdict.disagreement.empty()) return verdict;

  const std::string data = Join(decoded.input.data);
  const wire::RequestView view = {&decoded.input.info, std::as_bytes(std::span(data)),
                                  decoded.specs, decoded.name,
                                  decoded.file ? &*decoded.file : nullptr};
  const std::string encoded = Join(wire::EncodeRequest(view, nullptr));
  v1::PoolRequest actual;
  if (!actual.ParseFromString(encoded) ||
      actual.SerializeAsString() != expected.SerializeAsString()) {
    return {true, absl::StrCat("decoded ", actual.DebugString(), "for ", expected.DebugString())};
  }
  if (std::ssize(encoded) > wire::MeasureRequest(view).bytes) return {true, "measured too little"};
  if (!data.empty() && decoded.input.uses_values != has_values) return {true, "wrong about values"};
  return verdict;
}

// The generated parser forgets such a header, faults and all; the decoder may refuse it.
bool HasReplacedHeader(const std::string& bytes) {
  google::protobuf::UnknownFieldSet fields;
  if (!fields.ParseFromString(bytes)) return false;
  for (int i = 1; i < fields.field_count(); ++i) {
    if (fields.field(i - 1).number() == 1 && fields.field(i).number() == 2) return true;
  }
  return false;
}

}  // namespace

Verdict JudgeRequest(const std::string& bytes, size_t fragment_bytes) {
  const Scattered message(bytes, fragment_bytes);
  const wire::Request decoded = wire::DecodeRequest(message.fragments());
  v1::PoolRequest expected;
  return expected.ParseFromString(bytes) ? Compare(decoded, expected)
                                         : Compare(decoded.status, false);
}

Verdict JudgeBatchRequest(const std::string& bytes, size_t fragment_bytes) {
  const Scattered message(bytes, fragment_bytes);
  const auto decoded = wire::DecodeBatchRequest(message.fragments());
  v1::PoolBatchRequest expected;
  if (!expected.ParseFromString(bytes)) {
    // Bad bytes inside an item may fail that item alone.
    absl::Status first_error = decoded.status();
    if (decoded.ok()) {
      for (const wire::Request& request : *decoded) first_error.Update(request.status);
    }
    return Compare(first_error, false);
  }
  v1::PoolBatchRequest without_items = expected;
  without_items.clear_requests();
  Verdict verdict = Compare(decoded.status(), !HasUnknownFields(without_items));
  if (!verdict.accepted || !verdict.disagreement.empty()) return verdict;
  if (std::ssize(*decoded) != expected.requests_size()) return {true, "wrong number of items"};
  for (int i = 0; i < expected.requests_size(); ++i) {
    verdict.disagreement += Compare((*decoded)[i], expected.requests(i)).disagreement;
  }
  return verdict;
}

Verdict JudgeStreamRequest(const std::string& bytes, size_t fragment_bytes) {
  const Scattered message(bytes, fragment_bytes);
  const auto decoded = wire::DecodeStreamRequest(message.fragments());
  v1::PoolStreamRequest expected;
  if (!expected.ParseFromString(bytes) || HasUnknownFields(expected)) {
    return Compare(decoded.status(), false);
  }
  if (!decoded.ok()) {
    const bool valid = expected.has_chunk() || (expected.has_header() &&
                                                NormalizeRequest(*expected.mutable_header(), true));
    return HasReplacedHeader(bytes) ? Verdict() : Compare(decoded.status(), valid);
  }
  if (decoded->header) return Compare(*decoded->header, expected.header(), true);
  const bool same = expected.has_chunk() && Join(decoded->chunk) == expected.chunk();
  return {true, same ? "" : "wrong chunk"};
}

}  // namespace adaptpool::test
