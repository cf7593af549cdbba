#ifndef ADAPTPOOL_CLIENT_CLI_BACKEND_H_
#define ADAPTPOOL_CLIENT_CLI_BACKEND_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/client.h"
#include "formats/source_folder.h"

namespace adaptpool::cli {

struct EngineInfo {
  int64_t threads = 0;
  std::string simd_target;
};

// Pools any number of inputs of one dtype and shape. Each call gives new results.
struct PreparedCall {
  std::function<BatchOutcome(std::span<const std::byte> input)> run;
  // That of Operator::Describe. A server does not tell its own.
  std::string description;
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

  // NAME/path, if the pooling can read the file at `path` for itself.
  virtual std::optional<std::string> NameInSource(const std::string& /*path*/) {
    return std::nullopt;
  }

  // The call must not outlive the backend or the specs.
  virtual absl::StatusOr<PreparedCall> Prepare(const TensorInfo& input,
                                               std::span<const Spec> specs) = 0;

  // As the methods of `Client`.
  virtual BatchOutcome PoolFrom(const TensorSource& input, std::span<const Spec> specs,
                                const std::string& name) = 0;
  virtual absl::StatusOr<std::vector<BatchOutcome>> PoolBatch(std::span<const BatchJob> jobs) = 0;
};

std::unique_ptr<Backend> MakeEmbeddedBackend(int threads);
// `retry_for` is the client's: how long its server may stay away.
std::unique_ptr<Backend> MakeRemoteBackend(Client client, std::chrono::milliseconds retry_for,
                                           int threads, SourceFolders sources);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BACKEND_H_
