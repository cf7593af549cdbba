#ifndef ADAPTPOOL_CORE_SYSTEM_FREE_LIST_H_
#define ADAPTPOOL_CORE_SYSTEM_FREE_LIST_H_

#include <array>
#include <atomic>
#include <memory>

namespace adaptpool::internal {

// Keeps objects that are costly to set up, for one thread at a time to use. It has no lock, so the
// child of a fork can go on using it.
template <typename T>
class FreeList {
 public:
  struct GiveBack {
    void operator()(T* object) const {
      for (std::atomic<T*>& slot : list->slots_) {
        T* none = nullptr;
        if (slot.compare_exchange_strong(none, object)) return;
      }
      delete object;
    }

    FreeList* list;
  };
  using Lease = std::unique_ptr<T, GiveBack>;

  FreeList() = default;
  FreeList(const FreeList&) = delete;
  FreeList& operator=(const FreeList&) = delete;
  ~FreeList() {
    for (const std::atomic<T*>& slot : slots_) delete slot.load();
  }

  // One that was given back, or else a new one. The list must outlive the lease.
  Lease Take() {
    for (std::atomic<T*>& slot : slots_) {
      if (slot.load(std::memory_order_relaxed) == nullptr) continue;
      if (T* const object = slot.exchange(nullptr)) return Lease(object, {this});
    }
    return Lease(new T, {this});
  }

 private:
  std::array<std::atomic<T*>, 64> slots_ = {};
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_SYSTEM_FREE_LIST_H_
