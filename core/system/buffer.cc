#include "adaptpool/buffer.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>
#include <new>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/tensor.h"

namespace adaptpool {
namespace {

constexpr std::align_val_t kAlignment{64};
// From this size on, malloc may hand pages back to the system as soon as they are freed.
constexpr size_t kMappedBytes = size_t{128} << 10;
constexpr size_t kHugePageBytes = size_t{2} << 20;

// Eight sizes per power of two: buffers of similar sizes share one, and waste an eighth at most.
size_t SizeClass(size_t size) {
  const size_t step = std::bit_floor(size) / 8;
  return (size + step - 1) / step * step;
}

std::byte* MapPages(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
  // Only a hint. Where it is taken, fresh memory faults once per 2 MiB and not once per 4 KiB.
  if (size >= 2 * kHugePageBytes) madvise(pages, size, MADV_HUGEPAGE);
#endif
  return static_cast<std::byte*>(pages);
}

class PageCache {
 public:
  // Never destroyed, since a buffer may outlive main.
  static PageCache& Get() {
    static auto* const cache = new PageCache;
    return *cache;
  }

  std::byte* Take(size_t size) {
    {
      const std::scoped_lock lock(mutex_);
      const auto found = std::ranges::find(free_, size, &Mapping::size);
      if (found != free_.end()) {
        std::byte* data = found->data;
        bytes_ -= size;
        free_.erase(found);
        return data;
      }
    }
    return MapPages(size);
  }

  void Give(std::byte* data, size_t size) {
    std::unique_lock lock(mutex_);
    // One that is too large to keep must not push out those that are not.
    try {
      free_.insert(size > limit_ ? free_.end() : free_.begin(), {data, size});
    } catch (const std::bad_alloc&) {
      munmap(data, size);
      return;
    }
    bytes_ += size;
    Trim(std::move(lock));
  }

  void SetLimit(size_t limit) {
    std::unique_lock lock(mutex_);
    limit_ = limit;
    Trim(std::move(lock));
  }

 private:
  // A forked child must not inherit a lock that another thread holds.
  PageCache() {
    const auto unlock = [] { Get().mutex_.unlock(); };
    pthread_atfork([] { Get().mutex_.lock(); }, unlock, unlock);
  }

  struct Mapping {
    std::byte* data;
    size_t size;
  };

  // Unmapping is slow, so it happens outside the lock.
  void Trim(std::unique_lock<std::mutex> lock) {
    std::list<Mapping> evicted;
    while (bytes_ > limit_) {
      bytes_ -= free_.back().size;
      evicted.splice(evicted.end(), free_, std::prev(free_.end()));
    }
    lock.unlock();
    for (const Mapping& mapping : evicted) munmap(mapping.data, mapping.size);
  }

  std::mutex mutex_;
  std::list<Mapping> free_;  // The most recently used first.
  size_t bytes_ = 0;
  size_t limit_ = size_t{128} << 20;
};

// Made as the program loads: the child of a fork that came in the middle of that would wait for
// ever.
[[maybe_unused]] const PageCache& kLoadedCache = PageCache::Get();

}  // namespace

absl::StatusOr<Buffer> Buffer::Allocate(int64_t size) {
  if (size < 0) return absl::InvalidArgumentError(absl::StrCat("a buffer of ", size, " bytes"));
  Buffer buffer;
  const auto bytes = static_cast<size_t>(size);
  const size_t capacity = bytes < kMappedBytes ? bytes : SizeClass(bytes);
  buffer.data_ = bytes < kMappedBytes
                     ? static_cast<std::byte*>(operator new(bytes, kAlignment, std::nothrow))
                     : PageCache::Get().Take(capacity);
  if (buffer.data_ == nullptr) {
    return absl::ResourceExhaustedError(absl::StrCat("out of memory for ", size, " bytes"));
  }
  buffer.size_ = bytes;
  buffer.capacity_ = capacity;
  return buffer;
}

void Buffer::SetCacheLimit(int64_t bytes) {
  PageCache::Get().SetLimit(std::max<int64_t>(bytes, 0));
}

Buffer::Buffer(Buffer&& other) noexcept { *this = std::move(other); }

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  if (this == &other) return *this;
  Release();
  data_ = std::exchange(other.data_, nullptr);
  size_ = std::exchange(other.size_, 0);
  capacity_ = std::exchange(other.capacity_, 0);
  return *this;
}

Buffer::~Buffer() { Release(); }

void Buffer::Release() {
  if (capacity_ >= kMappedBytes) {
    PageCache::Get().Give(data_, capacity_);
  } else if (data_ != nullptr) {
    operator delete(data_, kAlignment);
  }
}

absl::StatusOr<Tensor> Tensor::Allocate(TensorInfo info) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(info, "tensor"));
  ADAPTPOOL_ASSIGN_OR_RETURN(Buffer data, Buffer::Allocate(bytes));
  return Tensor{std::move(info), std::move(data)};
}

}  // namespace adaptpool
