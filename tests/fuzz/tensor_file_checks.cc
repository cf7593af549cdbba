#include "tests/fuzz/tensor_file_checks.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <vector>

#include "adaptpool/spec_fields.h"
#include "client/cli/console.h"
#include "formats/row_major.h"
#include "formats/tensor_file.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace adaptpool::cli {
namespace {

void Require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "violated: %s\n", what);
  std::abort();
}

// A member's name is arbitrary text, so it also serves the parsers of text.
void CheckText(const std::string& text) {
  const std::string printable = Printable(text);
  Require(std::ranges::none_of(printable, [](unsigned char c) { return c < ' ' || c == 0x7f; }),
          "printable text has no control characters");
  Require(Printable(printable) == printable, "printable text stays as it is");
  if (const auto numbers = ParseSizes("--shape", text); numbers.ok()) {
    Require(std::ranges::min(*numbers) >= 0, "numbers are not negative");
    Require(ParseSizes("--size", text, /*may_keep=*/true) == numbers, "numbers are sizes too");
  }
}

// The elements in row-major order, fetched one by one.
std::string PlainRowMajor(const Member& member, const std::string& stored) {
  const int64_t size = SizeOf(*member.dtype);
  std::string elements;
  for (int64_t position = 0; position * size < std::ssize(stored); ++position) {
    int64_t from = position;
    if (member.fortran_order) {
      from = 0;
      int64_t rest = position;
      for (size_t axis = member.shape.size(); axis-- > 0; rest /= member.shape[axis]) {
        from = from * member.shape[axis] + rest % member.shape[axis];
      }
    }
    std::string element = stored.substr(from * size, size);
    if (member.big_endian) std::ranges::reverse(element);
    elements += element;
  }
  return elements;
}

// With a tiny box and reads that split elements, so that a small file takes a large one's paths.
absl::StatusOr<Tensor> ReadTensor(const Member& member) {
  const auto scratch = []() -> absl::StatusOr<std::unique_ptr<ByteStore>> {
    return std::make_unique<MemoryStore>();
  };
  const auto stored = member.data->ReadString(0, member.data->size());
  if (!stored.ok()) return stored.status();
  const auto elements = RowMajorBytes(member, scratch, 64);
  absl::StatusOr<Tensor> tensor = Tensor::Allocate({*member.dtype, member.shape});
  Require(elements.ok() && tensor.ok(), "a member that reads once reads again");
  const std::span<std::byte> bytes = tensor->data.span();
  Require(bytes.size() == stored->size(), "a member has the size of its shape");
  for (size_t at = 0; at < bytes.size(); at += 21) {
    const auto piece = bytes.subspan(at, std::min<size_t>(21, bytes.size() - at));
    Require((*elements)->Read(at, piece).ok(), "a member reads in pieces");
  }
  Require(std::ranges::equal(bytes, BytesOf(PlainRowMajor(member, *stored))),
          "the elements are row-major and little-endian");
  return tensor;
}

void CheckRoundTrip(TensorFile& file, const Format& format, std::span<const OutputMember> outputs) {
  MemoryStore written;
  if (!file.WriteLike(outputs, written).ok()) return;  // A copied member may prove damaged.
  const auto reread = OpenTensorFile(written, &format);
  Require(reread.ok() && (*reread)->members().size() == outputs.size(), "a written file opens");
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Member& member = (*reread)->members()[i];
    Require(member.name == outputs[i].name, "names are kept");
    Require(member.shape == file.members()[i].shape, "shapes are kept");
    if (outputs[i].tensor == nullptr) continue;
    const absl::StatusOr<Tensor> tensor = ReadTensor(member);
    Require(tensor.ok() && tensor->info == outputs[i].tensor->info &&
                std::ranges::equal(tensor->data.span(), outputs[i].tensor->data.span()),
            "tensors are kept");
  }
}

}  // namespace

void CheckTensorFile(const std::string& bytes) {
  MemoryStore source(bytes);
  const auto file = OpenTensorFile(source, nullptr);
  if (!file.ok()) return;
  const Format& format = **FormatOfContent(source);
  std::deque<Tensor> tensors;
  std::vector<OutputMember> outputs;
  for (const Member& member : (*file)->members()) {
    CheckText(member.name);
    outputs.push_back({member.name, nullptr, outputs.size()});
    if (!member.dtype) continue;
    if (member.data->size() > 65536) return;  // Inflated, and only slow.
    absl::StatusOr<Tensor> tensor = ReadTensor(member);
    if (!tensor.ok()) return;
    outputs.back().tensor = &tensors.emplace_back(*std::move(tensor));
  }
  if (!tensors.empty()) CheckRoundTrip(**file, format, outputs);
}

size_t MutateTensorFile(uint8_t* data, size_t size, size_t max_size, unsigned random,
                        std::span<const std::string> seeds, void (*repair)(std::string&)) {
  std::string bytes = seeds[random / 256 % seeds.size()];
  if (random % 256 != 0) {
    bytes.assign(reinterpret_cast<const char*>(data), LLVMFuzzerMutate(data, size, max_size));
    if (random % 2 != 0) repair(bytes);
  }
  return bytes.copy(reinterpret_cast<char*>(data), max_size);
}

}  // namespace adaptpool::cli
