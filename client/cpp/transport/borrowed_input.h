#ifndef ADAPTPOOL_CLIENT_CPP_TRANSPORT_BORROWED_INPUT_H_
#define ADAPTPOOL_CLIENT_CPP_TRANSPORT_BORROWED_INPUT_H_

#include <condition_variable>
#include <mutex>

#include "proto/wire/fragments.h"

namespace adaptpool::client {

// The caller's memory while gRPC has it. gRPC may go on reading it after a failed or cancelled RPC
// has ended. The destructor waits until no message refers to it, so declare this before the
// messages and the RPC that use it.
class BorrowedInput {
 public:
  BorrowedInput() : owner_(nullptr, [this](const void*) { TakeBack(); }) {}

  BorrowedInput(const BorrowedInput&) = delete;
  BorrowedInput& operator=(const BorrowedInput&) = delete;

  ~BorrowedInput() {
    owner_.reset();
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return returned_; });
  }

  const wire::Owner& owner() const { return owner_; }

 private:
  // Notifies under the lock, since this object may be gone as soon as that is free.
  void TakeBack() {
    const std::scoped_lock lock(mutex_);
    returned_ = true;
    changed_.notify_one();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  bool returned_ = false;
  wire::Owner owner_;
};

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_TRANSPORT_BORROWED_INPUT_H_
