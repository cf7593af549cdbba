#include "proto/wire/writer.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/slice.h>

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "proto/wire/reader.h"

namespace adaptpool::wire {
namespace {

// Borrowing takes two more slices, each with its allocations and its entry in a vectored write.
// Copying this much costs less.
constexpr size_t kMaxCopiedBytes = 2048;

// Enough for a tiny job's message.
constexpr size_t kInitialFramingBytes = 1000;

std::string Varint(uint64_t value) {
  uint8_t bytes[10];
  return {bytes, google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(value, bytes)};
}

grpc::Slice SliceOver(const void* data, size_t size, const Owner& owner) {
  // gRPC asks for mutable memory, but only reads what it sends.
  return {const_cast<void*>(data), size, [](void* held) { delete static_cast<Owner*>(held); },
          new Owner(owner)};
}

}  // namespace

Writer::Writer() { framing_.reserve(kInitialFramingBytes); }

void Writer::WriteBorrowed(int number, std::span<const std::byte> bytes) {
  WriteNested(number, [&] {
    if (bytes.size() <= kMaxCopiedBytes) return Append(bytes);
    borrowed_.push_back({framing_.size(), bytes});
    borrowed_bytes_ += bytes.size();
  });
}

grpc::ByteBuffer Writer::Finish(Owner owner) && {
  // The framing holds the owner too, so that it learns when the whole message is gone.
  const auto held =
      std::make_shared<std::pair<std::string, Owner>>(std::move(framing_), std::move(owner));
  const std::string& framing = held->first;

  absl::InlinedVector<grpc::Slice, 4> slices;
  size_t position = 0;
  for (const Borrowed& borrowed : borrowed_) {
    slices.push_back(SliceOver(&framing[position], borrowed.position - position, held));
    slices.push_back(SliceOver(borrowed.bytes.data(), borrowed.bytes.size(), held));
    position = borrowed.position;
  }
  if (position < framing.size() || slices.empty()) {
    slices.push_back(SliceOver(&framing[position], framing.size() - position, held));
  }
  return {slices.data(), slices.size()};
}

// Leaves one byte for the length. If that proves too few, EndNested moves the content's framing.
Writer::Mark Writer::BeginNested(int number) {
  framing_ += Varint(number << 3 | static_cast<int>(WireType::kDelimited));
  framing_.push_back(0);
  return {framing_.size(), borrowed_.size(), borrowed_bytes_};
}

void Writer::EndNested(const Mark& start) {
  const std::string length =
      Varint((framing_.size() - start.position) + (borrowed_bytes_ - start.borrowed_bytes));
  framing_.replace(start.position - 1, 1, length);
  for (size_t i = start.borrowed_count; i < borrowed_.size(); ++i) {
    borrowed_[i].position += length.size() - 1;
  }
}

}  // namespace adaptpool::wire
