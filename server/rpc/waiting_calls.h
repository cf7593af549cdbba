#ifndef ADAPTPOOL_SERVER_RPC_WAITING_CALLS_H_
#define ADAPTPOOL_SERVER_RPC_WAITING_CALLS_H_

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "server/config/limits.h"

namespace adaptpool::server {

class GrpcCall;

// The gRPC calls that wait for their request. They have no place yet, and a connection carries
// many, so this is what bounds their number, and with it the memory of their uploads. Safe across
// threads.
//
// gRPC does not show which of them are sending, so the one in the middle gives way. To refuse the
// newest would let silent clients lock the others out, and to end the oldest would let a crowd of
// uploads end each other before any is whole.
class WaitingCalls {
 public:
  // Each may hold a whole message outside the budget. Two are the fewest that have both halves.
  static int CapacityFor(const Limits& limits) { return std::max(limits.max_calls, 2); }

  explicit WaitingCalls(const Limits& limits) : capacity_(CapacityFor(limits)) {}

  // Sets `ticket` for Remove. Gives the call that has to end for this one, if any.
  std::shared_ptr<GrpcCall> Add(std::weak_ptr<GrpcCall> call, uint64_t& ticket) {
    const std::scoped_lock lock(mutex_);
    ticket = ++last_ticket_;
    calls_.emplace(ticket, std::move(call));
    if (std::ssize(calls_) <= capacity_) return nullptr;
    return calls_.extract(std::next(calls_.begin(), capacity_ / 2)).mapped().lock();
  }

  void Remove(uint64_t ticket) {
    const std::scoped_lock lock(mutex_);
    calls_.erase(ticket);
  }

 private:
  const int capacity_;
  std::mutex mutex_;
  uint64_t last_ticket_ = 0;
  std::map<uint64_t, std::weak_ptr<GrpcCall>> calls_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_RPC_WAITING_CALLS_H_
