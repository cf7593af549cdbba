#include "client/cpp/transport/tensor_memory.h"

#include <pthread.h>
#include <sys/mman.h>

#include <cstring>
#include <functional>
#include <mutex>
#include <set>
#include <utility>

#include "adaptpool/status_macros.h"

namespace adaptpool::client {
namespace {

// Guards the set and each one's region, and is held across a fork.
constinit std::mutex tensors_mutex;

std::set<TensorMemory*>& LiveTensors() {
  static auto* const tensors = new std::set<TensorMemory*>;  // It outlives static tensors.
  return *tensors;
}

void AfterFork() { tensors_mutex.unlock(); }

}  // namespace

absl::StatusOr<std::shared_ptr<TensorMemory>> TensorMemory::Create(int64_t size) {
  [[maybe_unused]] static const int registered = pthread_atfork(BeforeFork, AfterFork, AfterFork);
  // Not under the lock, since it is slow. A fork that comes meanwhile never learns of this memory.
  ADAPTPOOL_ASSIGN_OR_RETURN(std::shared_ptr<SharedRegion> region, SharedRegion::Create(size));
  auto memory = std::make_shared<TensorMemory>();
  memory->bytes_ = region->ReleaseMapping();
  memory->region_ = std::move(region);
  const std::scoped_lock lock(tensors_mutex);
  LiveTensors().insert(memory.get());
  return memory;
}

TensorMemory::~TensorMemory() {
  const std::scoped_lock lock(tensors_mutex);
  LiveTensors().erase(this);
  munmap(bytes_.data(), bytes_.size());
}

std::shared_ptr<SharedRegion> TensorMemory::RegionOf(std::span<const std::byte> input) {
  if (std::greater()(std::to_address(input.end()), std::to_address(bytes_.end()))) return nullptr;
  const std::scoped_lock lock(tensors_mutex);
  // Another thread may be writing to any part that the job does not take.
  if (!region_ && input.size() == bytes_.size()) {
    if (auto fresh = SharedRegion::Create(std::ssize(bytes_)); fresh.ok()) {
      std::memcpy((*fresh)->bytes().data(), bytes_.data(), bytes_.size());
      if ((*fresh)->MapOver(bytes_, MAP_SHARED | MAP_POPULATE)) region_ = *std::move(fresh);
    }
  }
  return region_;
}

void TensorMemory::BeforeFork() {
  tensors_mutex.lock();
  for (TensorMemory* const memory : LiveTensors()) {
    if (memory->region_) memory->region_->MapOver(memory->bytes_, MAP_PRIVATE);
    memory->region_.reset();
  }
}

}  // namespace adaptpool::client
