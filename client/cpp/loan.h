#ifndef ADAPTPOOL_CLIENT_CPP_LOAN_H_
#define ADAPTPOOL_CLIENT_CPP_LOAN_H_

#include <future>
#include <utility>

#include "adaptpool/wire/owner.h"

namespace adaptpool::client {

// Lends the caller's memory to gRPC, which may go on reading it after a failed or cancelled RPC has
// ended. The destructor waits until no message refers to it, so declare a loan before the messages
// and the RPC that use it.
class Loan {
 public:
  Loan() {
    std::promise<void> promise;
    returned_ = promise.get_future();
    owner_ = wire::Owner(
        nullptr, [promise = std::move(promise)](const void*) mutable { promise.set_value(); });
  }

  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  ~Loan() {
    owner_.reset();
    returned_.wait();
  }

  const wire::Owner& owner() const { return owner_; }

 private:
  std::future<void> returned_;
  wire::Owner owner_;
};

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_LOAN_H_
