#include <cmath>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "adaptpool/spec_fields.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/v1/pooling.pb.h"
#include "proto/codec/limits.h"
#include "proto/codec/parser.h"
#include "proto/codec/request.h"
#include "proto/codec/status.h"
#include "proto/codec/types.h"

namespace adaptpool::wire {
namespace {

absl::Status FieldError(const auto&... text) {
  return absl::InvalidArgumentError(absl::StrCat(text...));
}

std::string DescribeEnum(int number) { return number == 0 ? "not set" : absl::StrCat(number); }

absl::StatusOr<TensorInfo> ReadInfo(const std::string& path, const v1::Tensor& tensor, int dtype) {
  const std::optional<DType> known = FromNumber(kDTypeNumbers, dtype);
  if (known) return TensorInfo{*known, ToVector(tensor.shape())};
  return FieldError(path, ".dtype is ", DescribeEnum(dtype),
                    ", but must be one of DTYPE_FLOAT32 (1) to DTYPE_UINT64 (12)");
}

absl::StatusOr<Buffer> ConvertValues(const std::string& path, const TensorInfo& info,
                                     std::span<const double> values) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(info, path.c_str()));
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
      const std::string entry = absl::StrCat(path, ".values[", i, "] is ");
      const std::string fault = absl::StrCat(DTypeName(info.dtype), " cannot hold");
      return WithMessageToSend(FieldError(entry, "a number that ", fault),
                               absl::StrFormat("%s%.16g, which %s", entry, values[i], fault));
    }
  }
  return converted;
}

// `values_dtype` is the dtype of a tensor that has `values` and names none.
absl::StatusOr<RequestTensor> ReadTensor(const std::string& path, const v1::Tensor& message,
                                         v1::Dtype values_dtype, const Parser& parser) {
  RequestTensor tensor = {.data = parser.BytesOf(message.data())};
  const bool has_dtype = message.dtype() != v1::DTYPE_UNSPECIFIED;
  if (!tensor.data.empty() && !message.values().empty()) {
    return FieldError(path, " has both data and values; set only one");
  }
  tensor.uses_values = tensor.data.empty() && (!message.values().empty() || !has_dtype);
  ADAPTPOOL_ASSIGN_OR_RETURN(
      tensor.info,
      ReadInfo(path, message, tensor.uses_values && !has_dtype ? values_dtype : message.dtype()));
  if (tensor.uses_values) {
    const std::span values(message.values().data(), message.values().size());
    ADAPTPOOL_ASSIGN_OR_RETURN(tensor.converted, ConvertValues(path, tensor.info, values));
    tensor.data = Fragments(tensor.converted.span());
  }
  ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(tensor.info, tensor.data.size(), path.c_str()));
  return tensor;
}

// Reads a tensor into the spec's field `name`.
absl::Status LoadField(const std::string& spec_path, const char* name, const v1::Tensor& message,
                       v1::Dtype values_dtype, Parser& parser, Spec& spec) {
  const SpecField& field = *FindSpecField(name);
  const std::string path = absl::StrCat(spec_path, ".", name);
  ADAPTPOOL_ASSIGN_OR_RETURN(const RequestTensor tensor,
                             ReadTensor(path, message, values_dtype, parser));
  if (field.is_list() && !tensor.uses_values) {
    ADAPTPOOL_RETURN_IF_ERROR(
        parser.CountEntries(path, std::ssize(tensor.data) / SizeOf(tensor.info.dtype)));
  }
  // A copy, since the engine needs it in one piece, and for longer than a stream's header lives.
  ADAPTPOOL_ASSIGN_OR_RETURN(Buffer bytes, Buffer::Allocate(std::ssize(tensor.data)));
  tensor.data.CopyTo(bytes.data());
  const auto owner = std::make_shared<const Buffer>(std::move(bytes));
  const absl::Status loaded = field.Load({{tensor.info, owner->span()}, owner}, spec);
  return loaded.ok() ? loaded : FieldError(spec_path, ".", loaded.message());
}

absl::Status ReadIgnore(const std::string& path, const v1::Spec& message, Spec& spec) {
  std::vector<long double> given;
  if (message.has_ignore()) given.push_back(message.ignore());
  if (message.has_ignore_int64()) given.push_back(message.ignore_int64());
  if (message.has_ignore_uint64()) given.push_back(message.ignore_uint64());
  if (given.size() > 1) {
    return FieldError(path, " has more than one of ignore, ignore_int64 and ignore_uint64");
  }
  if (!given.empty()) spec.ignore = given.front();
  return absl::OkStatus();
}

absl::StatusOr<Spec> ReadSpec(const std::string& path, const v1::Spec& message, Parser& parser) {
  const std::optional<Reduction> reduction = FromNumber(kReductionNumbers, message.reduction());
  if (!reduction) {
    return FieldError(path, ".reduction is ", DescribeEnum(message.reduction()),
                      ", but must be one of REDUCTION_MAX (1) to REDUCTION_MEDIAN (6)");
  }
  if (!v1::Dtype_IsValid(message.index_dtype())) {
    return FieldError(path, ".index_dtype is ", DescribeEnum(message.index_dtype()),
                      ", but must be DTYPE_INT64 or DTYPE_INT32");
  }
  if (!v1::Dtype_IsValid(message.output_dtype())) {
    return FieldError(path, ".output_dtype is ", DescribeEnum(message.output_dtype()),
                      ", but must be a float's dtype or the input's");
  }
  if (!v1::WindowRule_IsValid(message.windows())) {
    return FieldError(path, ".windows is ", DescribeEnum(message.windows()),
                      ", but must be WINDOW_RULE_OVERLAP or WINDOW_RULE_AREA");
  }
  Spec spec = {
      .reduction = *reduction,
      .output_size = ToVector(message.output_size()),
      .return_indices = message.return_indices(),
      .index_dtype = FromNumber(kDTypeNumbers, message.index_dtype()).value_or(DType::kInt64),
      .kernel = ToVector(message.kernel()),
      .stride = ToVector(message.stride()),
      .padding = ToVector(message.padding()),
      .ceil_mode = message.ceil_mode(),
      .dilation = ToVector(message.dilation())};
  if (message.has_axis()) spec.axis = message.axis();
  if (message.has_count_padding()) spec.count_padding = message.count_padding();
  // On the wire, an empty list is an absent one.
  if (!message.lengths().empty()) spec.lengths = ToVector(message.lengths());
  if (message.has_spatial_scale()) spec.spatial_scale = message.spatial_scale();
  spec.return_counts = message.return_counts();
  spec.min_count = message.min_count();
  spec.output_dtype = FromNumber(kDTypeNumbers, message.output_dtype());
  spec.windows = FromNumber(kWindowRuleNumbers, message.windows());
  ADAPTPOOL_RETURN_IF_ERROR(ReadIgnore(path, message, spec));

  const auto load = [&](const char* name, const v1::Tensor& tensor, v1::Dtype values_dtype) {
    return LoadField(path, name, tensor, values_dtype, parser, spec);
  };
  if (message.has_regions()) {
    // Boxes typed as numbers keep their precision for a float64 input.
    ADAPTPOOL_RETURN_IF_ERROR(load("regions", message.regions(), v1::DTYPE_FLOAT64));
  }
  if (message.has_mask()) {
    ADAPTPOOL_RETURN_IF_ERROR(load("mask", message.mask(), v1::DTYPE_UINT8));
  }
  if (message.has_weights()) {
    ADAPTPOOL_RETURN_IF_ERROR(load("weights", message.weights(), v1::DTYPE_FLOAT64));
  }
  for (const v1::Tensor& spans : message.spans()) {
    ADAPTPOOL_RETURN_IF_ERROR(load("spans", spans, v1::DTYPE_INT64));
  }
  return spec;
}

absl::StatusOr<RequestTensor> ReadHeaderTensor(const v1::Tensor& message, const Parser& parser) {
  if (!parser.BytesOf(message.data()).empty() || !message.values().empty()) {
    return FieldError(message.values().empty() ? "input.data" : "input.values",
                      " is set in a stream's header; send the elements as chunks after it");
  }
  ADAPTPOOL_ASSIGN_OR_RETURN(TensorInfo info, ReadInfo("input", message, message.dtype()));
  ADAPTPOOL_RETURN_IF_ERROR(ByteSize(info).status());
  return RequestTensor{.info = std::move(info)};
}

File ReadFile(const v1::File& message) {
  File file = {message.name(), message.member()};
  if (message.has_size()) file.size = message.size();
  if (message.has_mtime()) file.mtime = message.mtime();
  return file;
}

enum class Elements : uint8_t { kIncluded, kFollow };

absl::StatusOr<Request> ReadRequest(const v1::PoolRequest& message, Elements elements,
                                    Parser& parser) {
  Request request;
  for (const v1::Spec& spec : message.specs()) {
    const std::string path = absl::StrCat("specs[", request.specs.size(), "]");
    ADAPTPOOL_ASSIGN_OR_RETURN(request.specs.emplace_back(), ReadSpec(path, spec, parser));
  }
  if (message.has_file()) {
    if (message.has_input()) return FieldError("input and file are both set; set only one");
    request.file = ReadFile(message.file());
    return request;
  }
  if (!message.has_input()) return FieldError("input is not set, but is required unless file is");
  ADAPTPOOL_ASSIGN_OR_RETURN(request.input,
                             elements == Elements::kIncluded
                                 ? ReadTensor("input", message.input(), v1::DTYPE_FLOAT32, parser)
                                 : ReadHeaderTensor(message.input(), parser));
  return request;
}

// `parsed` is what the parser said of `message`.
Request ToRequest(const absl::Status& parsed, const v1::PoolRequest& message, Elements elements,
                  Parser& parser) {
  absl::StatusOr<Request> read = parsed.ok() ? ReadRequest(message, elements, parser) : parsed;
  Request request = read.ok() ? *std::move(read) : Request{.status = read.status()};
  request.name = message.name();
  return request;
}

SharedBytes ReadSharedBytes(const v1::SharedBytes& message, const Parser& parser) {
  return {parser.BytesOf(message.token()).ToString(), message.offset(), message.size()};
}

}  // namespace

Request DecodeRequest(const Fragments& bytes) {
  Parser parser(UnknownFields::kRefuse);
  v1::PoolRequest message;
  return ToRequest(parser.Parse(Reader(bytes), message), message, Elements::kIncluded, parser);
}

absl::StatusOr<std::vector<Request>> DecodeBatchRequest(const Fragments& bytes) {
  ADAPTPOOL_ASSIGN_OR_RETURN(
      const std::vector<Reader> items,
      Parser(UnknownFields::kRefuse).SplitBatch(bytes, v1::PoolBatchRequest::kRequestsFieldNumber));
  std::vector<Request> requests;
  requests.reserve(items.size());
  v1::PoolRequest message;
  int64_t entries_left = kMaxListEntries;
  int64_t specs = 0;
  for (const Reader& item : items) {
    Parser parser(UnknownFields::kRefuse, entries_left);
    requests.push_back(
        ToRequest(parser.Parse(item, message), message, Elements::kIncluded, parser));
    // An item that fails keeps no lists, so it leaves its share of their limit to the later items.
    if (requests.back().status.ok()) entries_left = parser.entries_left();
    specs += message.specs_size();
    if (specs > kMaxBatchSpecs) {
      return absl::ResourceExhaustedError(absl::StrCat("the batch has more than ", kMaxBatchSpecs,
                                                       " specs, the limit for one call; split it"));
    }
  }
  return requests;
}

absl::StatusOr<StreamRequest> DecodeStreamRequest(const Fragments& bytes, std::string* name) {
  Parser parser(UnknownFields::kRefuse);
  v1::PoolStreamRequest message;
  const absl::Status parsed = parser.Parse(Reader(bytes), message);
  if (message.has_header()) {
    Request header = ToRequest(parsed, message.header(), Elements::kFollow, parser);
    if (name != nullptr) *name = header.name;
    ADAPTPOOL_RETURN_IF_ERROR(header.status);
    return StreamRequest{.header = std::move(header)};
  }
  ADAPTPOOL_RETURN_IF_ERROR(parsed);
  if (!message.has_chunk())
    return FieldError("a stream's message has neither a header nor a chunk");
  return StreamRequest{.chunk = parser.BytesOf(message.chunk())};
}

absl::StatusOr<MemoryRequest> DecodeMemoryRequest(const Fragments& bytes, std::string* name) {
  Parser parser(UnknownFields::kRefuse);
  v1::MemoryRequest message;
  const absl::Status parsed = parser.Parse(Reader(bytes), message);
  *name = message.header().name();
  ADAPTPOOL_RETURN_IF_ERROR(parsed);
  if (message.attach() && (message.has_header() || message.has_input())) {
    return FieldError("attach is set beside a header or input, but must be alone");
  }
  if (message.has_outputs() && !message.has_header()) {
    return FieldError("outputs is set without a header");
  }
  if (message.header().has_file()) {
    return FieldError("header.file is set, but a file needs no shared memory; send it by gRPC");
  }
  MemoryRequest request = {.attach = message.attach(),
                           .outputs = ReadSharedBytes(message.outputs(), parser),
                           .input = ReadSharedBytes(message.input(), parser)};
  if (message.has_header()) {
    request.header = ToRequest(parsed, message.header(), Elements::kFollow, parser);
    ADAPTPOOL_RETURN_IF_ERROR(request.header->status);
  }
  return request;
}

}  // namespace adaptpool::wire
