#include <algorithm>
#include <cmath>
#include <utility>

#include "adaptpool/v1/pooling.pb.h"
#include "proto/codec/limits.h"
#include "proto/codec/request.h"
#include "proto/codec/types.h"
#include "proto/wire/utf8.h"
#include "proto/wire/writer.h"

namespace adaptpool::wire {
namespace {

constexpr int64_t kRegionEntries = 5;
constexpr int64_t kSpanEntries = 2;

void SetRegions(std::span<const Region> regions, v1::Tensor& message) {
  message = ToMessage({DType::kFloat64, {std::ssize(regions), kRegionEntries}});
  for (const Region& box : regions) {
    const double row[] = {static_cast<double>(box.batch), box.x1, box.y1, box.x2, box.y2};
    message.mutable_data()->append(reinterpret_cast<const char*>(row), sizeof row);
  }
}

void SetSpans(std::span<const Window> spans, v1::Tensor& message) {
  static_assert(sizeof(Window) == kSpanEntries * sizeof(int64_t));
  message = ToMessage({DType::kInt64, {std::ssize(spans), kSpanEntries}});
  message.mutable_data()->append(reinterpret_cast<const char*>(spans.data()), spans.size_bytes());
}

// A number that a double holds goes as one. Older servers then take it, and the command's records,
// which know a spec by its encoding, stay valid.
void SetIgnore(long double ignore, v1::Spec& message) {
  const bool is_integer =
      ignore == std::trunc(ignore) && ignore >= INT64_MIN && ignore <= UINT64_MAX;
  if (!is_integer || static_cast<double>(ignore) == ignore) {
    message.set_ignore(static_cast<double>(ignore));
  } else if (ignore <= INT64_MAX) {
    message.set_ignore_int64(static_cast<int64_t>(ignore));
  } else {
    message.set_ignore_uint64(static_cast<uint64_t>(ignore));
  }
}

// All but the data of the mask and the weights.
v1::Spec SpecMessage(const Spec& spec) {
  v1::Spec message;
  message.set_reduction(ToNumber(kReductionNumbers, spec.reduction));
  SetList(spec.output_size, *message.mutable_output_size());
  if (spec.axis) message.set_axis(*spec.axis);
  message.set_return_indices(spec.return_indices);
  if (spec.index_dtype != DType::kInt64) {
    message.set_index_dtype(ToNumber(kDTypeNumbers, spec.index_dtype));
  }
  SetList(spec.kernel, *message.mutable_kernel());
  SetList(spec.stride, *message.mutable_stride());
  SetList(spec.padding, *message.mutable_padding());
  if (spec.count_padding) message.set_count_padding(*spec.count_padding);
  message.set_ceil_mode(spec.ceil_mode);
  SetList(spec.dilation, *message.mutable_dilation());
  if (spec.lengths) SetList(*spec.lengths, *message.mutable_lengths());
  if (spec.regions) SetRegions(*spec.regions, *message.mutable_regions());
  if (spec.spatial_scale != 1) message.set_spatial_scale(spec.spatial_scale);
  if (spec.mask) *message.mutable_mask() = ToMessage(spec.mask->tensor.info);
  if (spec.ignore) SetIgnore(*spec.ignore, message);
  for (const std::vector<Window>& spans : spec.spans) SetSpans(spans, *message.add_spans());
  message.set_return_counts(spec.return_counts);
  message.set_min_count(spec.min_count);
  if (spec.output_dtype) message.set_output_dtype(ToNumber(kDTypeNumbers, *spec.output_dtype));
  if (spec.windows) message.set_windows(ToNumber(kWindowRuleNumbers, *spec.windows));
  if (spec.weights) *message.mutable_weights() = ToMessage(spec.weights->tensor.info);
  return message;
}

// The data is copied, so that a header borrows nothing.
void WriteData(int number, const TensorView& tensor, Writer& writer) {
  writer.WriteNested(number, [&] {
    writer.WriteNested(v1::Tensor::kDataFieldNumber, [&] { writer.Append(tensor.data); });
  });
}

v1::File FileMessage(const File& file) {
  v1::File message;
  message.set_name(file.name);
  message.set_member(file.member);
  if (file.size) message.set_size(*file.size);
  if (file.mtime) message.set_mtime(*file.mtime);
  return message;
}

// All but the input's data.
void WriteHeader(const RequestView& request, Writer& writer) {
  if (request.file != nullptr) {
    writer.WriteNested(v1::PoolRequest::kFileFieldNumber,
                       [&] { writer.Write(FileMessage(*request.file)); });
  } else {
    writer.WriteNested(v1::PoolRequest::kInputFieldNumber,
                       [&] { writer.Write(ToMessage(*request.input)); });
  }
  for (const Spec& spec : request.specs) {
    writer.WriteNested(v1::PoolRequest::kSpecsFieldNumber, [&] {
      writer.Write(SpecMessage(spec));
      if (spec.mask) WriteData(v1::Spec::kMaskFieldNumber, spec.mask->tensor, writer);
      if (spec.weights) WriteData(v1::Spec::kWeightsFieldNumber, spec.weights->tensor, writer);
    });
  }
  v1::PoolRequest rest;
  // A name is only a label, often a file's, and is no reason for a job to fail.
  rest.set_name(ToUtf8(request.name, kMaxNameBytes));
  writer.Write(rest);
}

void WriteRequest(const RequestView& request, Writer& writer) {
  WriteHeader(request, writer);
  if (request.file != nullptr) return;
  writer.WriteNested(v1::PoolRequest::kInputFieldNumber,
                     [&] { writer.WriteBorrowed(v1::Tensor::kDataFieldNumber, request.data); });
}

void WriteSharedBytes(int number, const SharedBytes& range, Writer& writer) {
  v1::SharedBytes message;
  message.set_token(range.token);
  message.set_offset(range.offset);
  message.set_size(range.size);
  writer.WriteNested(number, [&] { writer.Write(message); });
}

// Of the lists of numbers in `message`, at any depth.
int64_t ListEntries(const google::protobuf::Message& message) {
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  int64_t entries = 0;
  for (int i = 0; i < type.field_count(); ++i) {
    const google::protobuf::FieldDescriptor* field = type.field(i);
    if (field->is_packable()) {
      entries += reflection.FieldSize(message, field);
    } else if (field->is_repeated()) {
      for (int j = 0; j < reflection.FieldSize(message, field); ++j) {
        entries += ListEntries(reflection.GetRepeatedMessage(message, field, j));
      }
    } else if (field->message_type() != nullptr && reflection.HasField(message, field)) {
      entries += ListEntries(reflection.GetMessage(message, field));
    }
  }
  return entries;
}

}  // namespace

bool IsValidName(const std::string& text) { return ToUtf8(text, kMaxNameBytes) == text; }

RequestSize MeasureRequest(const RequestView& request) {
  // The most that tags and lengths can take: six for each of the nested fields that are written.
  constexpr size_t kRequestFramingBytes = 30;
  constexpr size_t kSpecFramingBytes = 18;
  constexpr size_t kWeightsFramingBytes = 13;  // Their field's tag takes two bytes.
  size_t bytes = kRequestFramingBytes + std::min<size_t>(request.name.size(), kMaxNameBytes);
  int64_t entries = 0;
  if (request.file != nullptr) {
    bytes += FileMessage(*request.file).ByteSizeLong();
  } else {
    bytes += ToMessage(*request.input).ByteSizeLong() + request.data.size();
    entries = std::ssize(request.input->shape);
  }
  for (const Spec& spec : request.specs) {
    const v1::Spec message = SpecMessage(spec);
    bytes += kSpecFramingBytes + message.ByteSizeLong();
    entries += ListEntries(message);
    if (spec.mask) bytes += spec.mask->tensor.data.size();
    if (spec.weights) bytes += kWeightsFramingBytes + spec.weights->tensor.data.size();
    if (spec.regions) entries += kRegionEntries * std::ssize(*spec.regions);
    for (const auto& spans : spec.spans) entries += kSpanEntries * std::ssize(spans);
  }
  return {static_cast<int64_t>(bytes), entries};
}

grpc::ByteBuffer EncodeRequest(const RequestView& request, Owner owner) {
  Writer writer;
  WriteRequest(request, writer);
  return std::move(writer).Finish(std::move(owner));
}

grpc::ByteBuffer EncodeBatchRequest(std::span<const RequestView> requests, Owner owner) {
  Writer writer;
  for (const RequestView& request : requests) {
    writer.WriteNested(v1::PoolBatchRequest::kRequestsFieldNumber,
                       [&] { WriteRequest(request, writer); });
  }
  return std::move(writer).Finish(std::move(owner));
}

grpc::ByteBuffer EncodeStreamRequestHeader(const RequestView& request) {
  Writer writer;
  writer.WriteNested(v1::PoolStreamRequest::kHeaderFieldNumber,
                     [&] { WriteHeader(request, writer); });
  return std::move(writer).Finish();
}

grpc::ByteBuffer EncodeStreamRequestChunk(std::span<const std::byte> chunk, Owner owner) {
  Writer writer;
  writer.WriteBorrowed(v1::PoolStreamRequest::kChunkFieldNumber, chunk);
  return std::move(writer).Finish(std::move(owner));
}

std::string EncodeMemoryAttach() {
  v1::MemoryRequest message;
  message.set_attach(true);
  return message.SerializeAsString();
}

std::string EncodeMemoryHeader(const RequestView& request, const SharedBytes& outputs,
                               const SharedBytes& input) {
  Writer writer;
  writer.WriteNested(v1::MemoryRequest::kHeaderFieldNumber, [&] { WriteHeader(request, writer); });
  WriteSharedBytes(v1::MemoryRequest::kOutputsFieldNumber, outputs, writer);
  WriteSharedBytes(v1::MemoryRequest::kInputFieldNumber, input, writer);
  return writer.framing();
}

std::string EncodeMemoryPiece(const SharedBytes& input) {
  Writer writer;
  WriteSharedBytes(v1::MemoryRequest::kInputFieldNumber, input, writer);
  return writer.framing();
}

}  // namespace adaptpool::wire
