#include "formats/row_major.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "adaptpool/buffer.h"
#include "adaptpool/status_macros.h"

namespace adaptpool {
namespace {

using Extents = std::vector<int64_t>;

int64_t Volume(const Extents& extents) {
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies<>());
}

Extents Reversed(const Extents& extents) { return {extents.rbegin(), extents.rend()}; }

// Calls `visit` with a value of the unsigned type that has `size` bytes.
template <typename Visit>
void WithWordOfSize(int64_t size, Visit visit) {
  if (size == 1) visit(uint8_t{});
  if (size == 2) visit(uint16_t{});
  if (size == 4) visit(uint32_t{});
  if (size == 8) visit(uint64_t{});
}

void SwapBytes(std::span<std::byte> elements, int64_t element_size) {
  WithWordOfSize(element_size, [&]<typename Word>(Word word) {
    for (size_t at = 0; at < elements.size(); at += sizeof(Word)) {
      std::memcpy(&word, &elements[at], sizeof(Word));
      word = static_cast<Word>(__builtin_bswap64(word) >> (64 - 8 * sizeof(Word)));
      std::memcpy(&elements[at], &word, sizeof(Word));
    }
  });
}

class ByteSwapped final : public ByteSource {
 public:
  ByteSwapped(std::unique_ptr<ByteSource> stored, int64_t element_size)
      : stored_(std::move(stored)), element_size_(element_size) {}

  int64_t size() const override { return stored_->size(); }
  bool seekable() const override { return stored_->seekable(); }

 private:
  absl::Status ReadInside(int64_t offset, std::span<std::byte> out) override {
    while (!out.empty()) {
      const int64_t into_element = offset % element_size_;
      int64_t count = std::ssize(out) / element_size_ * element_size_;
      if (into_element == 0 && count > 0) {
        ADAPTPOOL_RETURN_IF_ERROR(ReadElements(offset, out.first(count)));
      } else {
        // A read that splits an element keeps it, so that the next need not go back for it.
        if (split_at_ != offset - into_element) {
          split_at_ = -1;
          ADAPTPOOL_RETURN_IF_ERROR(
              ReadElements(offset - into_element, std::span(split_).first(element_size_)));
          split_at_ = offset - into_element;
        }
        count = std::min<int64_t>(element_size_ - into_element, std::ssize(out));
        std::copy_n(split_.begin() + into_element, count, out.begin());
      }
      offset += count;
      out = out.subspan(count);
    }
    return absl::OkStatus();
  }

  absl::Status ReadElements(int64_t offset, std::span<std::byte> out) {
    ADAPTPOOL_RETURN_IF_ERROR(stored_->Read(offset, out));
    SwapBytes(out, element_size_);
    return absl::OkStatus();
  }

  std::unique_ptr<ByteSource> stored_;
  int64_t element_size_;
  std::array<std::byte, 8> split_ = {};
  int64_t split_at_ = -1;
};

// One axis of a copy. Strides are in elements.
struct CopyAxis {
  int64_t count;
  int64_t from_stride;
  int64_t to_stride;
};

template <typename Word>
void CopyStrided(const Word* from, Word* to, std::span<const CopyAxis> axes) {
  const auto [count, from_stride, to_stride] = axes.front();
  if (axes.size() == 1) {
    for (int64_t i = 0; i < count; ++i) to[i * to_stride] = from[i * from_stride];
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    CopyStrided(from + i * from_stride, to + i * to_stride, axes.subspan(1));
  }
}

// Halves the longest axis until both sides of the copy fit in L1.
template <typename Word>
void CopyBlocked(const Word* from, Word* to, std::span<CopyAxis> axes, int64_t volume) {
  if (volume * sizeof(Word) <= 8192) return CopyStrided(from, to, axes);
  CopyAxis& longest = *std::ranges::max_element(axes, {}, &CopyAxis::count);
  const int64_t count = longest.count;
  const int64_t half = count / 2;
  longest.count = half;
  CopyBlocked(from, to, axes, volume / count * half);
  longest.count = count - half;
  CopyBlocked(from + half * longest.from_stride, to + half * longest.to_stride, axes,
              volume / count * (count - half));
  longest.count = count;
}

// From column-major to row-major. Both buffers are aligned.
void TransposeBox(const Buffer& from, Buffer& to, const Extents& extents, int64_t element_size) {
  const int64_t volume = Volume(extents);
  std::vector<CopyAxis> axes;
  int64_t before = 1;
  for (const int64_t extent : extents) {
    axes.push_back({extent, before, volume / before / extent});
    before *= extent;
  }
  WithWordOfSize(element_size, [&]<typename Word>(Word) {
    CopyBlocked(reinterpret_cast<const Word*>(from.data()), reinterpret_cast<Word*>(to.data()),
                std::span(axes), volume);
  });
}

// Steps `index` through [0, limits) by `steps`, the last axis fastest. False after the last one.
bool Advance(std::span<int64_t> index, const Extents& steps, const Extents& limits) {
  for (size_t axis = index.size(); axis-- > 0;) {
    index[axis] += steps[axis];
    if (index[axis] < limits[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

// The first axis of the runs that a box makes in a row-major array: the box is whole after it.
size_t RunAxis(const Extents& box, const Extents& shape) {
  size_t axis = shape.size() - 1;
  while (axis > 0 && box[axis] == shape[axis]) --axis;
  return axis;
}

int64_t RunLength(const Extents& box, const Extents& shape) {
  return Volume({box.begin() + static_cast<int64_t>(RunAxis(box, shape)), box.end()});
}

// Pairs each run of a box in a row-major array with its place in `packed`, a copy of the box alone.
absl::Status ForEachRun(const Extents& shape, const Extents& origin, const Extents& box,
                        int64_t element_size, std::span<std::byte> packed,
                        absl::FunctionRef<absl::Status(int64_t, std::span<std::byte>)> visit) {
  const int64_t run_bytes = RunLength(box, shape) * element_size;
  const Extents ones(shape.size(), 1);
  Extents index(shape.size(), 0);
  const std::span<int64_t> outer = std::span(index).first(RunAxis(box, shape));
  do {
    int64_t offset = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      offset = offset * shape[axis] + origin[axis] + index[axis];
    }
    ADAPTPOOL_RETURN_IF_ERROR(visit(offset * element_size, packed.first(run_bytes)));
    packed = packed.subspan(run_bytes);
  } while (Advance(outer, ones, box));
  return absl::OkStatus();
}

// Grows a box from both ends of the shape, each time on the side whose runs are shorter.
Extents ChooseBox(const Extents& shape, int64_t most_elements) {
  if (Volume(shape) <= most_elements) return shape;
  const Extents stored_shape = Reversed(shape);
  Extents box(shape.size(), 1);
  while (2 * Volume(box) <= most_elements) {
    const Extents stored_box = Reversed(box);
    const size_t axis = RunLength(stored_box, stored_shape) < RunLength(box, shape)
                            ? shape.size() - 1 - RunAxis(stored_box, stored_shape)
                            : RunAxis(box, shape);
    box[axis] = std::min(2 * box[axis], shape[axis]);
  }
  return box;
}

absl::Status Transpose(ByteSource& from, ByteStore& to, const Extents& shape, int64_t element_size,
                       int64_t box_bytes) {
  const Extents steps = ChooseBox(shape, box_bytes / element_size);
  ADAPTPOOL_ASSIGN_OR_RETURN(Buffer stored, Buffer::Allocate(Volume(steps) * element_size));
  ADAPTPOOL_ASSIGN_OR_RETURN(Buffer transposed, Buffer::Allocate(Volume(steps) * element_size));
  Extents origin(shape.size(), 0);
  do {
    Extents box = steps;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      box[axis] = std::min(box[axis], shape[axis] - origin[axis]);
    }
    ADAPTPOOL_RETURN_IF_ERROR(
        ForEachRun(Reversed(shape), Reversed(origin), Reversed(box), element_size, stored.span(),
                   [&](int64_t at, std::span<std::byte> run) { return from.Read(at, run); }));
    TransposeBox(stored, transposed, box, element_size);
    ADAPTPOOL_RETURN_IF_ERROR(
        ForEachRun(shape, origin, box, element_size, transposed.span(),
                   [&](int64_t at, std::span<std::byte> run) { return to.Write(at, run); }));
  } while (Advance(origin, steps, shape));
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<ByteSource>> InRowMajorOrder(const Member& member,
                                                            MakeScratch make_scratch,
                                                            int64_t box_bytes) {
  ByteSource* stored = member.data.get();
  Extents shape = member.shape;
  std::erase(shape, 1);
  if (!member.fortran_order || shape.size() < 2 || stored->size() == 0) {
    return std::make_unique<Slice>(*stored, 0, stored->size());
  }
  std::unique_ptr<ByteStore> result = std::make_unique<MemoryStore>();
  std::unique_ptr<ByteStore> unpacked;
  if (stored->size() > box_bytes) {
    ADAPTPOOL_ASSIGN_OR_RETURN(result, make_scratch());
    if (!stored->seekable()) {
      ADAPTPOOL_ASSIGN_OR_RETURN(unpacked, make_scratch());
      ADAPTPOOL_RETURN_IF_ERROR(CopyBytes(*stored, *unpacked, 0));
      stored = unpacked.get();
    }
  }
  ADAPTPOOL_RETURN_IF_ERROR(Transpose(*stored, *result, shape, SizeOf(*member.dtype), box_bytes));
  return result;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ByteSource>> RowMajorBytes(const Member& member,
                                                          MakeScratch make_scratch,
                                                          int64_t box_bytes) {
  ADAPTPOOL_ASSIGN_OR_RETURN(std::unique_ptr<ByteSource> bytes,
                             InRowMajorOrder(member, make_scratch, box_bytes));
  if (!member.big_endian) return bytes;
  return std::make_unique<ByteSwapped>(std::move(bytes), SizeOf(*member.dtype));
}

}  // namespace adaptpool
