#include <algorithm>
#include <utility>

#include "adaptpool/v1/pooling.pb.h"
#include "proto/codec/limits.h"
#include "proto/codec/request.h"
#include "proto/codec/tag.h"
#include "proto/codec/types.h"
#include "proto/codec/utf8.h"
#include "proto/codec/writer.h"

namespace adaptpool::wire {
namespace {

constexpr int64_t kRegionEntries = 5;

void WriteRegions(std::span<const Region> regions, Writer& writer) {
  const int64_t shape[] = {std::ssize(regions), kRegionEntries};
  writer.WriteInt(v1::Tensor::kDtypeFieldNumber, v1::DTYPE_FLOAT64);
  writer.WriteInts(v1::Tensor::kShapeFieldNumber, shape);
  writer.WriteNested(v1::Tensor::kDataFieldNumber, [&] {
    for (const Region& box : regions) {
      for (const double entry : {static_cast<double>(box.batch), box.x1, box.y1, box.x2, box.y2}) {
        writer.AppendDouble(entry);
      }
    }
  });
}

void WriteSpec(const Spec& spec, Writer& writer) {
  writer.WriteInt(v1::Spec::kReductionFieldNumber, ToNumber(kReductionNumbers, spec.reduction));
  writer.WriteInts(v1::Spec::kOutputSizeFieldNumber, spec.output_size);
  if (spec.axis) writer.WriteInt(v1::Spec::kAxisFieldNumber, *spec.axis);
  if (spec.return_indices) writer.WriteInt(v1::Spec::kReturnIndicesFieldNumber, 1);
  if (spec.index_dtype != DType::kInt64) {
    writer.WriteInt(v1::Spec::kIndexDtypeFieldNumber, ToNumber(kDTypeNumbers, spec.index_dtype));
  }
  writer.WriteInts(v1::Spec::kKernelFieldNumber, spec.kernel);
  writer.WriteInts(v1::Spec::kStrideFieldNumber, spec.stride);
  writer.WriteInts(v1::Spec::kPaddingFieldNumber, spec.padding);
  if (spec.count_padding)
    writer.WriteInt(v1::Spec::kCountPaddingFieldNumber, *spec.count_padding ? 1 : 0);
  if (spec.lengths) writer.WriteInts(v1::Spec::kLengthsFieldNumber, *spec.lengths);
  if (spec.regions) {
    writer.WriteNested(v1::Spec::kRegionsFieldNumber, [&] { WriteRegions(*spec.regions, writer); });
  }
  if (spec.spatial_scale != 1) {
    writer.WriteDouble(v1::Spec::kSpatialScaleFieldNumber, spec.spatial_scale);
  }
}

void WriteRequest(const RequestView& request, Writer& writer) {
  writer.WriteNested(v1::PoolRequest::kInputFieldNumber, [&] {
    writer.WriteInt(v1::Tensor::kDtypeFieldNumber, ToNumber(kDTypeNumbers, request.input->dtype));
    writer.WriteInts(v1::Tensor::kShapeFieldNumber, request.input->shape);
    if (!request.data.empty()) writer.WriteBorrowed(v1::Tensor::kDataFieldNumber, request.data);
  });
  for (const Spec& spec : request.specs) {
    writer.WriteNested(v1::PoolRequest::kSpecsFieldNumber, [&] { WriteSpec(spec, writer); });
  }
  // A name is only a label, often a file's, and is no reason for a job to fail.
  writer.WriteString(v1::PoolRequest::kNameFieldNumber, ToUtf8(request.name, kMaxNameBytes));
}

}  // namespace

RequestSize MeasureRequest(const RequestView& request) {
  // The most that tags, lengths and scalar fields can take.
  constexpr int64_t kRequestFramingBytes = 32;
  constexpr int64_t kSpecFramingBytes = 96;

  RequestSize size = {.bytes = kRequestFramingBytes + std::ssize(request.data) +
                               std::min<int64_t>(std::ssize(request.name), kMaxNameBytes)};
  const auto add_list = [&size](std::span<const int64_t> list) {
    size.list_entries += std::ssize(list);
    for (const int64_t entry : list) size.bytes += VarintBytes(static_cast<uint64_t>(entry));
  };
  add_list(request.input->shape);
  for (const Spec& spec : request.specs) {
    size.bytes += kSpecFramingBytes;
    add_list(spec.output_size);
    add_list(spec.kernel);
    add_list(spec.stride);
    add_list(spec.padding);
    if (spec.lengths) add_list(*spec.lengths);
    if (spec.regions) {
      const int64_t shape[] = {std::ssize(*spec.regions), kRegionEntries};
      add_list(shape);
      size.list_entries += shape[0] * shape[1];
      size.bytes += shape[0] * shape[1] * SizeOf(DType::kFloat64);
    }
  }
  return size;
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
  RequestView header = request;
  header.data = {};
  Writer writer;
  writer.WriteNested(v1::PoolStreamRequest::kHeaderFieldNumber,
                     [&] { WriteRequest(header, writer); });
  return std::move(writer).Finish();
}

grpc::ByteBuffer EncodeStreamRequestChunk(std::span<const std::byte> chunk, Owner owner) {
  Writer writer;
  writer.WriteBorrowed(v1::PoolStreamRequest::kChunkFieldNumber, chunk);
  return std::move(writer).Finish(std::move(owner));
}

}  // namespace adaptpool::wire
