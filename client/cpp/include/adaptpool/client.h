// The C++ client of an adaptpool server. It takes and returns the engine's own types:
//
//   absl::StatusOr<Client> client = Client::Create({.target = "127.0.0.1:50051"});
//   absl::StatusOr<Result> result =
//       client->Pool({{DType::kFloat32, {1, 64, 8, 9}}, std::as_bytes(std::span(values))},
//                    Spec{.reduction = Reduction::kAvg, .output_size = {5, 7}});

#ifndef ADAPTPOOL_CLIENT_H_
#define ADAPTPOOL_CLIENT_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/explain.h"
#include "adaptpool/file.h"
#include "adaptpool/pool.h"
#include "adaptpool/spec.h"
#include "adaptpool/tensor.h"

namespace adaptpool {

// Paths of PEM files. They are read again when they change.
struct TlsOptions {
  // The authorities to trust. Empty means the system's.
  std::string ca_file = {};
  // For mutual TLS: both or neither.
  std::string cert_file = {};
  std::string key_file = {};
};

// Headers for each RPC, such as "traceparent" or a gateway's "authorization". A key has letters,
// digits and ._- in any case. A value is printable ASCII, or any bytes if its key ends in "-bin".
// Shared memory does not carry them.
using Metadata = std::map<std::string, std::string>;

struct ClientOptions {
  // Any gRPC target ("host:50051", "unix:/run/pool.sock", "dns:///pool:50051"), or several joined
  // by commas. Calls go round-robin over all of their addresses. With one "unix:" target,
  // tensors go through shared memory if the server offers it.
  std::string target = "127.0.0.1:50051";

  // The time allowed for one method call, retries included. Unset, there is no deadline.
  std::optional<std::chrono::milliseconds> timeout = std::nullopt;

  // How long a call is retried once the server is UNAVAILABLE: busy, stopping or gone. A client
  // that has never reached a server gives up within 5 s at the latest. The time that the
  // attempts take is not counted.
  std::chrono::milliseconds retry_for = std::chrono::seconds(60);

  // Unset means plaintext. If set, the client never falls back to plaintext.
  std::optional<TlsOptions> tls = std::nullopt;

  // An input or output of more bytes than this travels as a stream, in chunks of `chunk_bytes`.
  // Both shrink by themselves to fit the server's message limit.
  int64_t stream_above_bytes = int64_t{4} << 20;
  int64_t chunk_bytes = int64_t{1} << 20;

  Metadata metadata = {};
};

struct CallOptions {
  // A label for the server's log. A batch's jobs carry their own.
  std::string name = {};
  // Replaces the client's timeout.
  std::optional<std::chrono::milliseconds> timeout = std::nullopt;
  // A stop request, from any thread, ends the call with CANCELLED.
  std::stop_token stop = {};
  // Added to the client's, and replaces those with the same key.
  Metadata metadata = {};
};

// An input that is read as it is sent, so that it need not fit in memory.
struct TensorSource {
  TensorInfo info;
  // Fills `out` with the tensor's bytes from `offset` on. It runs on the calling thread, mostly
  // with rising offsets; a retry goes back. Its error ends the call, and is returned as it is.
  std::function<absl::Status(int64_t offset, std::span<std::byte> out)> read;
};

// A tensor that a server on this host reads in place: see Client::Empty. Copies share its memory,
// which lasts until the last of them is gone, whatever becomes of the client or the server. After
// a fork each process has its own, as with any memory.
class SharedTensor {
 public:
  const TensorInfo& info() const { return info_; }
  std::span<std::byte> data() const { return data_; }
  TensorView view() const { return {info_, data_}; }

  // The elements as `T`, which must be the dtype's C++ type: uint16_t for the 16-bit floats.
  template <typename T>
  std::span<T> values() const {
    return {reinterpret_cast<T*>(data_.data()), data_.size() / sizeof(T)};
  }

 private:
  friend class Client;
  SharedTensor(TensorInfo info, std::span<std::byte> data, std::shared_ptr<const void> owner)
      : info_(std::move(info)), data_(data), owner_(std::move(owner)) {}

  TensorInfo info_;
  std::span<std::byte> data_;
  std::shared_ptr<const void> owner_;
};

// One item of a batch.
struct BatchJob {
  TensorView input = {};
  std::vector<Spec> specs;
  std::string name = {};
  // If set, the server reads this in place of `input`.
  std::optional<File> file = std::nullopt;
};

// One result per spec of a job, or why that job failed.
using BatchOutcome = absl::StatusOr<std::vector<Result>>;

// Each limit has the name of the server's flag that sets it.
struct ServerLimits {
  int threads = 0;
  int64_t memory_budget = 0;
  int64_t max_message_size = 0;
  int max_calls = 0;
  int64_t max_work = 0;
  int max_shared_regions = 0;
  int64_t max_shared_memory = 0;
};

struct ServerInfo {
  std::string version;
  std::string simd_target;
  ServerLimits limits;
  // Whether it offers shared memory on its "unix:" addresses.
  bool shared_memory = false;
  // The names of the folders in which a File may lie.
  std::vector<std::string> sources = {};
};

// Any number of threads may use a client at once, and copies share its connections. Every method
// blocks, and does not touch its arguments' memory once it has returned. In a fork of a process in
// which it has made a call, its calls are FAILED_PRECONDITION.
//
// A bad job gets the INVALID_ARGUMENT that the embedded engine gives it.
class Client {
 public:
  // Checks the options and the TLS files. Connecting is left to the first call.
  static absl::StatusOr<Client> Create(ClientOptions options);

  // Allocates a tensor to fill and pool. Through shared memory, `Pool` does not copy it, nor any
  // view that lies inside it; with any other server it is ordinary memory. Fresh pages are slow,
  // and each tensor holds two descriptors, so keep a few and refill them.
  absl::StatusOr<SharedTensor> Empty(TensorInfo info) const;

  // Pools a tensor of any size. A job whose outputs exceed the server's memory budget is sent in
  // parts, cut along the axes before the pooled ones.
  absl::StatusOr<Result> Pool(const TensorView& input, const Spec& spec,
                              const CallOptions& options = {}) const;
  // One result per spec. The input is sent once.
  absl::StatusOr<std::vector<Result>> Pool(const TensorView& input, std::span<const Spec> specs,
                                           const CallOptions& options = {}) const;
  // The same, holding only a few chunks of the input at a time.
  absl::StatusOr<std::vector<Result>> PoolFrom(const TensorSource& input,
                                               std::span<const Spec> specs,
                                               const CallOptions& options = {}) const;

  // The same for a file that the server reads. It is NOT_FOUND if there is none, and
  // FAILED_PRECONDITION if it is damaged or changes. Its job is never sent in parts.
  absl::StatusOr<Result> Pool(const File& input, const Spec& spec,
                              const CallOptions& options = {}) const;
  absl::StatusOr<std::vector<Result>> Pool(const File& input, std::span<const Spec> specs,
                                           const CallOptions& options = {}) const;

  // One outcome per job, in order. Small jobs travel together, in as many calls as the server's
  // limits require; large ones go as in `Pool`. A job that is invalid or too large, or whose file
  // is at fault, fails alone. Any other failure, such as a deadline or a server that is gone, is
  // the whole batch's.
  absl::StatusOr<std::vector<BatchOutcome>> PoolBatch(std::span<const BatchJob> jobs,
                                                      const CallOptions& options = {}) const;

  // As adaptpool::Explain.
  absl::StatusOr<std::vector<AxisExplanation>> Explain(std::span<const int64_t> input_size,
                                                       std::span<const int64_t> output_size,
                                                       const CallOptions& options = {}) const;

  absl::StatusOr<ServerInfo> GetInfo(const CallOptions& options = {}) const;

  // OK if a server that it asks reports SERVING, and UNAVAILABLE if all are stopping or not there.
  // It asks each target of a list "A,B" at most once, without retries. Of the replicas behind one
  // target (a DNS name, or "ipv4:A,B") it asks only one. It also works on a --health-listen
  // address.
  absl::Status Health(const CallOptions& options = {}) const;

 private:
  class State;
  explicit Client(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace adaptpool

#endif  // ADAPTPOOL_CLIENT_H_
