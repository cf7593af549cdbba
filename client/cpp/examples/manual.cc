// The example of docs/clients.md, and a few more.
//
//   manual ADDRESS FILE
//
// FILE holds raw int16 samples.

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <numeric>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "adaptpool/client.h"
#include "adaptpool/status_macros.h"

namespace {

using adaptpool::DType;
using adaptpool::Reduction;

absl::Status RunExamples(const std::string& address, const std::filesystem::path& path) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const auto client, adaptpool::Client::Create({.target = address}));

  std::vector<float> x(2 * 6 * 6);
  std::iota(x.begin(), x.end(), 0.0F);
  const adaptpool::TensorView input = {{DType::kFloat32, {1, 2, 6, 6}},
                                       std::as_bytes(std::span(x))};
  const adaptpool::Spec spec = {.output_size = {3, 2}, .return_indices = true};

  ADAPTPOOL_ASSIGN_OR_RETURN(const adaptpool::Result y, client.Pool(input, spec));
  std::cout << adaptpool::FormatShape(y.output.info.shape) << ' ' << y.output.values<float>()[0]
            << " at " << y.indices->values<int64_t>()[0] << '\n';

  ADAPTPOOL_ASSIGN_OR_RETURN(const auto shared, client.Empty({DType::kFloat32, {1, 2, 6, 6}}));
  std::ranges::fill(shared.values<float>(), 0.5F);
  ADAPTPOOL_ASSIGN_OR_RETURN(const adaptpool::Result z, client.Pool(shared.view(), spec));
  std::cout << z.output.values<float>()[0] << '\n';

  std::vector<adaptpool::Spec> levels;
  for (const int64_t size : {1, 2, 3, 6}) {
    levels.push_back({.reduction = Reduction::kAvg, .output_size = {size, size}});
  }
  ADAPTPOOL_ASSIGN_OR_RETURN(const auto pyramid, client.Pool(input, levels));
  std::vector<float> flat;
  for (const adaptpool::Result& level : pyramid) {
    const std::span<const float> values = level.output.values<float>();
    flat.insert(flat.end(), values.begin(), values.end());
  }
  std::cout << flat.size() << " features, from " << flat[0] << '\n';

  std::ifstream file(path, std::ios::binary);
  const auto samples = static_cast<int64_t>(std::filesystem::file_size(path) / 2);
  const adaptpool::TensorSource recording = {
      .info = {DType::kInt16, {samples}}, .read = [&](int64_t offset, std::span<std::byte> out) {
        file.seekg(offset).read(reinterpret_cast<char*>(out.data()), std::ssize(out));
        return file ? absl::OkStatus() : absl::DataLossError("cannot read " + path.string());
      }};
  const adaptpool::Spec peak[] = {{.output_size = {1}, .return_indices = true}};
  ADAPTPOOL_ASSIGN_OR_RETURN(const auto peaks, client.PoolFrom(recording, peak));
  std::cout << "loudest at " << peaks[0].indices->values<int64_t>()[0] << '\n';

  std::stop_source stop;
  stop.request_stop();  // From any thread, at any time.
  const adaptpool::CallOptions options = {.timeout = std::chrono::seconds(10),
                                          .stop = stop.get_token()};
  std::cout << client.Pool(input, spec, options).status().ToString() << '\n';
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = argc == 3 ? RunExamples(argv[1], argv[2])
                                        : absl::InvalidArgumentError("usage: manual ADDRESS FILE");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
