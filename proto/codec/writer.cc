#include "proto/codec/writer.h"

#include <grpcpp/support/slice.h>

#include <memory>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "proto/codec/tag.h"

namespace adaptpool::wire {
namespace {

// Borrowing takes two more slices, each with its allocations and its entry in a vectored write.
// Copying this much costs less.
constexpr size_t kMaxCopiedBytes = 2048;

// Enough for a tiny job's message.
constexpr size_t kInitialFramingBytes = 1000;

size_t EncodeVarint(uint64_t value, char* out) {
  size_t size = 0;
  for (; value >= 0x80; value >>= 7) out[size++] = static_cast<char>(value | 0x80);
  out[size++] = static_cast<char>(value);
  return size;
}

grpc::Slice SliceOver(const void* data, size_t size, const Owner& owner) {
  // gRPC asks for mutable memory, but only reads what it sends.
  return {const_cast<void*>(data), size, [](void* held) { delete static_cast<Owner*>(held); },
          new Owner(owner)};
}

}  // namespace

Writer::Writer() { framing_.reserve(kInitialFramingBytes); }

void Writer::WriteInt(int number, int64_t value) {
  AppendVarint(VarintTag(number));
  AppendVarint(static_cast<uint64_t>(value));
}

void Writer::WriteDouble(int number, double value) {
  AppendVarint(Fixed64Tag(number));
  AppendDouble(value);
}

void Writer::WriteInts(int number, std::span<const int64_t> values) {
  if (values.empty()) return;
  WriteNested(number, [&] {
    for (const int64_t value : values) AppendVarint(static_cast<uint64_t>(value));
  });
}

void Writer::WriteString(int number, std::string_view text) {
  if (text.empty()) return;
  AppendVarint(DelimitedTag(number));
  AppendVarint(text.size());
  framing_.append(text);
}

void Writer::WriteBorrowed(int number, std::span<const std::byte> bytes) {
  AppendVarint(DelimitedTag(number));
  AppendVarint(bytes.size());
  if (bytes.size() > kMaxCopiedBytes) {
    borrowed_.push_back({framing_.size(), bytes});
    borrowed_bytes_ += bytes.size();
  } else if (!bytes.empty()) {
    framing_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
}

void Writer::AppendDouble(double value) {
  framing_.append(reinterpret_cast<const char*>(&value), sizeof(value));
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

void Writer::AppendVarint(uint64_t value) {
  if (value < 0x80) {
    framing_.push_back(static_cast<char>(value));
    return;
  }
  char bytes[kMaxVarintBytes];
  framing_.append(bytes, EncodeVarint(value, bytes));
}

// Leaves one byte for the length. If that proves too few, EndNested moves the content's framing.
Writer::Mark Writer::BeginNested(int number) {
  AppendVarint(DelimitedTag(number));
  framing_.push_back(0);
  return {framing_.size(), borrowed_.size(), borrowed_bytes_};
}

void Writer::EndNested(const Mark& start) {
  char length[kMaxVarintBytes];
  const size_t length_bytes = EncodeVarint(
      (framing_.size() - start.position) + (borrowed_bytes_ - start.borrowed_bytes), length);
  framing_[start.position - 1] = length[0];
  if (length_bytes == 1) return;
  framing_.insert(start.position, length + 1, length_bytes - 1);
  for (size_t i = start.borrowed_count; i < borrowed_.size(); ++i) {
    borrowed_[i].position += length_bytes - 1;
  }
}

}  // namespace adaptpool::wire
