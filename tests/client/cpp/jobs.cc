#include "tests/client/cpp/jobs.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <utility>

#include "adaptpool/result_fields.h"
#include "tests/support/server_process.h"

namespace adaptpool::test {
namespace {

bool SameTensor(const Tensor& a, const Tensor& b) {
  return a.info == b.info &&
         (a.data.size() == 0 || std::memcmp(a.data.data(), b.data.data(), a.data.size()) == 0);
}

}  // namespace

Tensor RandomTensor(const TensorInfo& info, unsigned seed) {
  Tensor tensor = Tensor::Allocate(info).value();
  std::minstd_rand random(seed);
  const size_t element_bytes = SizeOf(info.dtype);
  const double scale = IsFloat(info.dtype) ? 0.37 : 1;
  for (size_t offset = 0; offset < tensor.data.size(); offset += element_bytes) {
    const double value = scale * static_cast<double>(random() % 101);
    if (!StoreFromDouble(info.dtype, value, tensor.data.data() + offset)) ADD_FAILURE() << value;
  }
  return tensor;
}

TensorSource SourceOf(const TensorView& tensor) {
  return {tensor.info, [data = tensor.data](int64_t offset, std::span<std::byte> out) {
            if (offset + out.size() > data.size()) return absl::OutOfRangeError("past the end");
            std::memcpy(out.data(), &data[offset], out.size());
            return absl::OkStatus();
          }};
}

const std::string& SharedServer() {
  static const ServerProcess server;
  return server.address();
}

std::string UnixAddress() {
  return "unix:" + ::testing::TempDir() + "pool" + std::to_string(getpid());
}

SharedTensor CopyToShared(const Client& client, const TensorView& tensor) {
  SharedTensor shared = client.Empty(tensor.info).value();
  std::ranges::copy(tensor.data, shared.data().begin());
  return shared;
}

Client Connect(const std::string& target, ClientOptions options) {
  options.target = target;
  return Client::Create(std::move(options)).value();
}

::testing::AssertionResult IsEmbeddedResult(const BatchOutcome& remote, const TensorView& input,
                                            const std::vector<Spec>& specs) {
  if (!remote.ok()) return ::testing::AssertionFailure() << remote.status();
  const std::vector<Result> embedded = Pool(input, specs).value();
  if (remote->size() != embedded.size()) return ::testing::AssertionFailure() << "result count";
  for (size_t i = 0; i < embedded.size(); ++i) {
    if (!std::ranges::equal(TensorsOf((*remote)[i]), TensorsOf(embedded[i]),
                            [](const Tensor* a, const Tensor* b) { return SameTensor(*a, *b); })) {
      return ::testing::AssertionFailure()
             << "result " << i << " of " << DTypeName(input.info.dtype)
             << FormatShape(input.info.shape) << " differs";
    }
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult PoolsAsEmbedded(const Client& client, const TensorView& input,
                                           const std::vector<Spec>& specs) {
  return IsEmbeddedResult(client.Pool(input, specs), input, specs);
}

absl::Status PoolSomething(const Client& client, const CallOptions& options) {
  const Tensor input = RandomTensor({DType::kFloat32, {2, 9}});
  return client.Pool(input.view(), Spec{.output_size = {4}}, options).status();
}

}  // namespace adaptpool::test
