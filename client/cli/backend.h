#ifndef ADAPTPOOL_CLIENT_CLI_BACKEND_H_
#define ADAPTPOOL_CLIENT_CLI_BACKEND_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/client.h"

namespace adaptpool::cli {

struct EngineInfo {
  int64_t threads = 0;
  std::string simd_target;
};

// Where the pooling is done: in this process, or on a server. Safe across threads. UNAVAILABLE
// means that the server is gone, and that further calls are pointless.
class Backend {
 public:
  virtual ~Backend() = default;

  // What the pooling runs on. Fails within seconds if there is no server.
  virtual absl::StatusOr<EngineInfo> Connect() = 0;

  // How many files are best worked on at once.
  virtual int workers() const = 0;
  // How many bytes of small tensors are best gathered for one PoolBatch.
  virtual int64_t batch_bytes() const = 0;

  // As the methods of `Client`.
  virtual BatchOutcome Pool(const TensorView& input, std::span<const Spec> specs) = 0;
  virtual BatchOutcome PoolFrom(const TensorSource& input, std::span<const Spec> specs,
                                const std::string& name) = 0;
  virtual absl::StatusOr<std::vector<BatchOutcome>> PoolBatch(std::span<const BatchJob> jobs) = 0;
};

std::unique_ptr<Backend> MakeEmbeddedBackend(int threads);
// `retry_for` is the client's: how long its server may stay away.
std::unique_ptr<Backend> MakeRemoteBackend(Client client, std::chrono::milliseconds retry_for,
                                           int threads);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BACKEND_H_
