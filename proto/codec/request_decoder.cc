// A request is decoded in two steps, because a later field may replace or extend an earlier one:
// the Merge functions gather fields as a generated parser does, and the others judge the result.

#include <bit>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/v1/pooling.pb.h"
#include "proto/codec/limits.h"
#include "proto/codec/reader.h"
#include "proto/codec/request.h"
#include "proto/codec/request_fields.h"
#include "proto/codec/status.h"
#include "proto/codec/types.h"
#include "proto/codec/utf8.h"

namespace adaptpool::wire {
namespace {

constexpr Path kInputPath = {"input"};

struct TensorFields {
  int32_t dtype = v1::DTYPE_UNSPECIFIED;
  std::vector<int64_t> shape;
  Reader data;
  std::vector<double> values;
};

struct SpecFields {
  int32_t reduction = v1::REDUCTION_UNSPECIFIED;
  int32_t index_dtype = v1::DTYPE_UNSPECIFIED;
  std::optional<TensorFields> regions;
};

struct RequestFields {
  std::optional<TensorFields> input;
  Request request;
};

template <typename T>
T& ValueOrNew(std::optional<T>& optional) {
  return optional ? *optional : optional.emplace();
}

absl::Status FieldError(const Path& path, const auto&... text) {
  return absl::InvalidArgumentError(absl::StrCat(path.ToString(), text...));
}

absl::StatusOr<DType> ToDType(const Path& path, int32_t number) {
  if (const std::optional<DType> dtype = FromNumber(kDTypeNumbers, number)) return *dtype;
  return FieldError(path, " is ",
                    number == v1::DTYPE_UNSPECIFIED ? "not set" : absl::StrCat(number),
                    ", but must be one of DTYPE_FLOAT32 (1) to DTYPE_UINT64 (12)");
}

absl::StatusOr<Buffer> ConvertValues(const Path& path, const TensorInfo& info,
                                     std::span<const double> values) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(info, path.ToString().c_str()));
  const int64_t element_bytes = SizeOf(info.dtype);
  if (std::ssize(values) != bytes / element_bytes) {
    return FieldError(path, values.empty() ? " has no data, and its values have " : ".values has ",
                      values.size(), " entries, but the shape ", FormatShape(info.shape), " needs ",
                      bytes / element_bytes);
  }
  ADAPTPOOL_ASSIGN_OR_RETURN(Buffer converted, Buffer::Allocate(bytes));
  for (size_t i = 0; i < values.size(); ++i) {
    std::byte* element = converted.data() + i * element_bytes;
    if (!StoreFromDouble(info.dtype, values[i], element) ||
        std::isinf(LoadAsDouble(info.dtype, element)) != std::isinf(values[i])) {
      const std::string entry = absl::StrCat(path.ToString(), ".values[", i, "] is ");
      const std::string fault = absl::StrCat(DTypeName(info.dtype), " cannot hold");
      return WithMessageToLog(
          absl::InvalidArgumentError(absl::StrFormat("%s%.16g, which %s", entry, values[i], fault)),
          absl::StrCat(entry, "a number that ", fault));
    }
  }
  return converted;
}

// Sets the tensor's members of `request`: `input`, `data`, `uses_values` and `converted`.
absl::Status ResolveTensor(const Path& path, TensorFields fields, Request& request) {
  const bool has_data = fields.data.remaining() > 0;
  const bool has_dtype = fields.dtype != v1::DTYPE_UNSPECIFIED;
  if (has_data && !fields.values.empty()) {
    return FieldError(path, " has both data and values; set only one");
  }
  request.uses_values = !has_data && (!fields.values.empty() || !has_dtype);
  request.input.shape = std::move(fields.shape);
  if (has_dtype || has_data) {
    ADAPTPOOL_ASSIGN_OR_RETURN(request.input.dtype, ToDType({"dtype", -1, &path}, fields.dtype));
  }
  if (request.uses_values) {
    ADAPTPOOL_ASSIGN_OR_RETURN(request.converted,
                               ConvertValues(path, request.input, fields.values));
    request.data = Fragments(request.converted.span());
    return absl::OkStatus();
  }
  request.data = fields.data.ToFragments();
  return CheckByteSize(request.input, request.data.size(), path.ToString().c_str());
}

absl::Status ResolveHeaderTensor(TensorFields fields, Request& request) {
  if (fields.data.remaining() > 0 || !fields.values.empty()) {
    return FieldError(kInputPath, fields.values.empty() ? ".data" : ".values",
                      " is set in a stream's header; send the elements as chunks after it");
  }
  request.input.shape = std::move(fields.shape);
  ADAPTPOOL_ASSIGN_OR_RETURN(request.input.dtype,
                             ToDType({"dtype", -1, &kInputPath}, fields.dtype));
  return ByteSize(request.input).status();
}

enum class Elements : uint8_t { kIncluded, kFollow };

Request ResolveRequest(RequestFields fields, Elements elements) {
  Request& request = fields.request;
  if (!request.status.ok()) {
    request.specs = {};
  } else if (!fields.input) {
    request.status = FieldError(kInputPath, " is not set, but is required");
  } else if (elements == Elements::kIncluded) {
    request.status = ResolveTensor(kInputPath, *std::move(fields.input), request);
  } else {
    request.status = ResolveHeaderTensor(*std::move(fields.input), request);
  }
  return std::move(request);
}

absl::Status ReadName(const Reader& payload, std::string& name) {
  if (payload.remaining() > kMaxNameBytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("name has ", payload.remaining(), " bytes, but the limit is ", kMaxNameBytes));
  }
  std::string text = payload.ToString();
  if (!IsUtf8(text)) return absl::InvalidArgumentError("name is not valid UTF-8");
  name = std::move(text);
  return absl::OkStatus();
}

// Decodes the requests of one message, and holds them together to the limits.
class RequestDecoder {
 public:
  void MergeRequest(Reader reader, RequestFields& fields) {
    absl::Status& status = fields.request.status;
    for (Field field; reader.ReadField(field);) {
      // The name is read even after an error, so that the reply and the log can give it.
      if (field.tag == DelimitedTag(v1::PoolRequest::kNameFieldNumber)) {
        status.Update(ReadName(field.payload, fields.request.name));
      } else if (status.ok()) {
        status = MergeRequestField(field, fields);
      }
    }
    status.Update(CheckWellFormed({}, reader));
  }

  // An item that fails keeps no lists, so it leaves its share of their limit to the later items.
  Request DecodeBatchItem(Reader reader) {
    const ListReader lists_before = lists_;
    RequestFields fields;
    MergeRequest(reader, fields);
    Request request = ResolveRequest(std::move(fields), Elements::kIncluded);
    if (!request.status.ok()) {
      request.input = TensorInfo();
      request.specs = std::vector<Spec>();
      lists_ = lists_before;
    }
    return request;
  }

  int64_t specs_read() const { return specs_read_; }

 private:
  absl::Status MergeRequestField(const Field& field, RequestFields& fields) {
    switch (field.tag) {
      case DelimitedTag(v1::PoolRequest::kInputFieldNumber):
        return MergeTensor(kInputPath, field.payload, ValueOrNew(fields.input));
      case DelimitedTag(v1::PoolRequest::kSpecsFieldNumber):
        return AppendSpec(field.payload, fields.request.specs);
      default:
        return UnknownFieldError({}, field);
    }
  }

  absl::Status MergeTensor(const Path& path, Reader reader, TensorFields& tensor) {
    for (Field field; reader.ReadField(field);) {
      switch (field.tag) {
        case VarintTag(v1::Tensor::kDtypeFieldNumber):
          tensor.dtype = static_cast<int32_t>(field.value);
          break;
        case VarintTag(v1::Tensor::kShapeFieldNumber):
        case DelimitedTag(v1::Tensor::kShapeFieldNumber):
          ADAPTPOOL_RETURN_IF_ERROR(lists_.Append(path, field, tensor.shape));
          break;
        case DelimitedTag(v1::Tensor::kDataFieldNumber):
          tensor.data = field.payload;
          break;
        case Fixed64Tag(v1::Tensor::kValuesFieldNumber):
        case DelimitedTag(v1::Tensor::kValuesFieldNumber):
          ADAPTPOOL_RETURN_IF_ERROR(lists_.Append(path, field, tensor.values));
          break;
        default:
          return UnknownFieldError(path, field);
      }
    }
    return CheckWellFormed(path, reader);
  }

  absl::Status AppendSpec(Reader reader, std::vector<Spec>& specs) {
    if (std::ssize(specs) == kMaxSpecs) {
      return absl::ResourceExhaustedError(
          absl::StrCat("specs has more than ", kMaxSpecs, " entries, the limit for one request"));
    }
    ++specs_read_;
    const Path path = {"specs", std::ssize(specs)};
    Spec& spec = specs.emplace_back();
    SpecFields fields;
    for (Field field; reader.ReadField(field);) {
      ADAPTPOOL_RETURN_IF_ERROR(MergeSpecField(path, field, fields, spec));
    }
    ADAPTPOOL_RETURN_IF_ERROR(CheckWellFormed(path, reader));
    return ResolveSpec(path, std::move(fields), spec);
  }

  absl::Status MergeSpecField(const Path& path, const Field& field, SpecFields& fields,
                              Spec& spec) {
    switch (field.tag) {
      case VarintTag(v1::Spec::kReductionFieldNumber):
        fields.reduction = static_cast<int32_t>(field.value);
        return absl::OkStatus();
      case VarintTag(v1::Spec::kOutputSizeFieldNumber):
      case DelimitedTag(v1::Spec::kOutputSizeFieldNumber):
        return lists_.Append(path, field, spec.output_size);
      case VarintTag(v1::Spec::kAxisFieldNumber):
        spec.axis = static_cast<int32_t>(field.value);
        return absl::OkStatus();
      case VarintTag(v1::Spec::kReturnIndicesFieldNumber):
        spec.return_indices = field.value != 0;
        return absl::OkStatus();
      case VarintTag(v1::Spec::kIndexDtypeFieldNumber):
        fields.index_dtype = static_cast<int32_t>(field.value);
        return absl::OkStatus();
      case VarintTag(v1::Spec::kKernelFieldNumber):
      case DelimitedTag(v1::Spec::kKernelFieldNumber):
        return lists_.Append(path, field, spec.kernel);
      case VarintTag(v1::Spec::kStrideFieldNumber):
      case DelimitedTag(v1::Spec::kStrideFieldNumber):
        return lists_.Append(path, field, spec.stride);
      case VarintTag(v1::Spec::kPaddingFieldNumber):
      case DelimitedTag(v1::Spec::kPaddingFieldNumber):
        return lists_.Append(path, field, spec.padding);
      case VarintTag(v1::Spec::kCountPaddingFieldNumber):
        spec.count_padding = field.value != 0;
        return absl::OkStatus();
      case VarintTag(v1::Spec::kLengthsFieldNumber):
      case DelimitedTag(v1::Spec::kLengthsFieldNumber):
        return lists_.Append(path, field, ValueOrNew(spec.lengths));
      case DelimitedTag(v1::Spec::kRegionsFieldNumber):
        return MergeTensor({"regions", -1, &path}, field.payload, ValueOrNew(fields.regions));
      case Fixed64Tag(v1::Spec::kSpatialScaleFieldNumber):
        spec.spatial_scale = std::bit_cast<double>(field.value);
        return absl::OkStatus();
      default:
        return UnknownFieldError(path, field);
    }
  }

  absl::Status ResolveSpec(const Path& path, SpecFields fields, Spec& spec) {
    const std::optional<Reduction> reduction = FromNumber(kReductionNumbers, fields.reduction);
    if (!reduction) {
      return FieldError(path, ".reduction is ",
                        fields.reduction == v1::REDUCTION_UNSPECIFIED
                            ? "not set"
                            : absl::StrCat(fields.reduction),
                        ", but must be REDUCTION_MAX, REDUCTION_MIN or REDUCTION_AVG");
    }
    spec.reduction = *reduction;
    if (fields.index_dtype != v1::DTYPE_UNSPECIFIED) {
      const std::optional<DType> dtype = FromNumber(kDTypeNumbers, fields.index_dtype);
      if (!dtype) {
        return FieldError(path, ".index_dtype is ", fields.index_dtype,
                          ", but must be DTYPE_INT64 or DTYPE_INT32");
      }
      spec.index_dtype = *dtype;
    }
    // On the wire, an empty list is an absent one.
    if (spec.lengths && spec.lengths->empty()) spec.lengths.reset();
    if (fields.regions) {
      ADAPTPOOL_ASSIGN_OR_RETURN(spec.regions, ResolveRegions(path, *std::move(fields.regions)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Region>> ResolveRegions(const Path& spec_path, TensorFields fields) {
    const Path path = {"regions", -1, &spec_path};
    // Boxes typed as numbers keep their precision for a float64 input.
    if (fields.dtype == v1::DTYPE_UNSPECIFIED && fields.data.remaining() == 0) {
      fields.dtype = v1::DTYPE_FLOAT64;
    }
    Request boxes;
    ADAPTPOOL_RETURN_IF_ERROR(ResolveTensor(path, std::move(fields), boxes));
    if (!boxes.uses_values) {
      ADAPTPOOL_RETURN_IF_ERROR(lists_.Count(path, boxes.data.size() / SizeOf(boxes.input.dtype)));
    }
    std::vector<std::byte> bytes(boxes.data.size());
    boxes.data.CopyTo(bytes.data());
    absl::StatusOr<std::vector<Region>> regions = RegionsFromTensor({boxes.input, bytes});
    if (!regions.ok()) return FieldError(spec_path, ".", regions.status().message());
    return regions;
  }

  ListReader lists_;
  int64_t specs_read_ = 0;
};

absl::Status BatchLimitError(int64_t limit, const char* what) {
  return absl::ResourceExhaustedError(absl::StrCat("the batch has more than ", limit, " ", what,
                                                   ", the limit for one call; split it"));
}

}  // namespace

Request DecodeRequest(const Fragments& message) {
  RequestFields fields;
  RequestDecoder().MergeRequest(Reader(message), fields);
  return ResolveRequest(std::move(fields), Elements::kIncluded);
}

absl::StatusOr<std::vector<Request>> DecodeBatchRequest(const Fragments& message) {
  int64_t count = 0;
  Reader reader(message);
  for (Field field; reader.ReadField(field);) {
    if (field.tag != DelimitedTag(v1::PoolBatchRequest::kRequestsFieldNumber)) {
      return UnknownFieldError({"the batch"}, field);
    }
    if (++count > kMaxBatchItems) return BatchLimitError(kMaxBatchItems, "requests");
  }
  ADAPTPOOL_RETURN_IF_ERROR(CheckWellFormed({"the batch"}, reader));

  std::vector<Request> requests;
  requests.reserve(count);
  RequestDecoder decoder;
  reader = Reader(message);
  for (Field field; reader.ReadField(field);) {
    requests.push_back(decoder.DecodeBatchItem(field.payload));
    if (decoder.specs_read() > kMaxBatchSpecs) return BatchLimitError(kMaxBatchSpecs, "specs");
  }
  return requests;
}

absl::StatusOr<StreamRequest> DecodeStreamRequest(const Fragments& message, std::string* name) {
  constexpr Path kPath = {"a stream's message"};
  RequestDecoder decoder;
  std::optional<RequestFields> header;
  std::optional<Reader> chunk;
  Reader reader(message);
  for (Field field; reader.ReadField(field);) {
    switch (field.tag) {
      case DelimitedTag(v1::PoolStreamRequest::kHeaderFieldNumber):
        decoder.MergeRequest(field.payload, ValueOrNew(header));
        if (name != nullptr) *name = header->request.name;
        ADAPTPOOL_RETURN_IF_ERROR(header->request.status);
        break;
      case DelimitedTag(v1::PoolStreamRequest::kChunkFieldNumber):
        header.reset();  // Of a oneof's members, the last wins.
        chunk = field.payload;
        break;
      default:
        return UnknownFieldError(kPath, field);
    }
  }
  ADAPTPOOL_RETURN_IF_ERROR(CheckWellFormed(kPath, reader));

  if (header) {
    Request request = ResolveRequest(*std::move(header), Elements::kFollow);
    ADAPTPOOL_RETURN_IF_ERROR(request.status);
    return StreamRequest{.header = std::move(request)};
  }
  if (!chunk) return FieldError(kPath, " has neither a header nor a chunk");
  return StreamRequest{.chunk = chunk->ToFragments()};
}

}  // namespace adaptpool::wire
