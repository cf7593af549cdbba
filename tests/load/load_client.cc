// Loads a server through the C++ client, and checks every reply against the embedded engine.
//
//   load_client ADDRESS heavy|mixed CLIENTS SECONDS RETRY_SECONDS
//
// Each client is a thread with a connection of its own. SIGTERM ends the run early. It prints how
// many calls had each outcome, as JSON: "right", "wrong", or a status code's name.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <iostream>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "adaptpool/client.h"
#include "adaptpool/pool.h"

namespace adaptpool {
namespace {

std::atomic<bool> load_stopping = false;

// A job with its right result. More than one copy makes it a batch.
struct LoadJob {
  LoadJob(std::vector<int64_t> shape, Spec its_spec, int its_copies = 1)
      : input(Tensor::Allocate({DType::kFloat32, std::move(shape)}).value()),
        spec(std::move(its_spec)),
        copies(its_copies) {
    std::minstd_rand random(1);
    std::generate_n(reinterpret_cast<float*>(input.data.data()), input.data.size() / sizeof(float),
                    [&] { return static_cast<float>(random()); });
    expected = Pool(input.view(), spec).value();
  }

  Tensor input;
  Spec spec;
  int copies;
  Result expected;
};

std::vector<LoadJob> MakeJobs(const std::string& mix) {
  const auto shape = [](auto... lengths) { return std::vector<int64_t>{lengths...}; };
  const Spec average = {.reduction = Reduction::kAvg, .output_size = {7, 7}};
  std::vector<LoadJob> jobs;
  // 8 MiB in and 13.5 MiB out, so 64 of these ask for more than ten times a budget of 128 MiB.
  jobs.emplace_back(shape(128, 128, 128), Spec{.output_size = {96, 96}, .return_indices = true});
  if (mix == "mixed") {
    jobs.emplace_back(shape(1, 3, 32), Spec{.output_size = {16}});
    jobs.emplace_back(shape(1, 512, 38, 50), average);
    jobs.emplace_back(shape(512, 14, 14), average, 8);
    jobs.emplace_back(shape(6'000'000), Spec{.reduction = Reduction::kAvg, .output_size = {100}});
  }
  return jobs;
}

bool SameBytes(const Tensor& a, const Tensor& b) {
  return std::ranges::equal(a.values<char>(), b.values<char>());
}

bool SameResult(const Result& a, const Result& b) {
  return SameBytes(a.output, b.output) && a.indices.has_value() == b.indices.has_value() &&
         (!a.indices || SameBytes(*a.indices, *b.indices));
}

std::string OutcomeOf(const Client& client, const LoadJob& job, bool in_place) {
  if (job.copies == 1) {
    std::optional<SharedTensor> shared;
    if (in_place) {
      shared = client.Empty(job.input.info).value();
      std::ranges::copy(job.input.data.span(), shared->data().begin());
    }
    const absl::StatusOr<Result> result =
        client.Pool(shared ? shared->view() : job.input.view(), job.spec);
    if (!result.ok()) return absl::StatusCodeToString(result.status().code());
    return SameResult(*result, job.expected) ? "right" : "wrong";
  }
  const auto outcomes =
      client.PoolBatch(std::vector<BatchJob>(job.copies, {job.input.view(), {job.spec}}));
  if (!outcomes.ok()) return absl::StatusCodeToString(outcomes.status().code());
  const auto right = std::ranges::count_if(*outcomes, [&](const BatchOutcome& item) {
    return item.ok() && SameResult(item->front(), job.expected);
  });
  return right == job.copies ? "right" : "wrong";
}

std::map<std::string, int> RunLoad(const ClientOptions& options, std::span<const LoadJob> jobs,
                                   int clients, std::chrono::duration<double> duration) {
  const auto end = std::chrono::steady_clock::now() + duration;
  std::mutex mutex;
  std::map<std::string, int> counts;
  std::vector<std::jthread> threads;
  threads.reserve(clients);
  for (int seed = 0; seed < clients; ++seed) {
    threads.emplace_back([&, seed] {
      const Client client = Client::Create(options).value();
      std::mt19937 random(seed);
      do {
        const bool in_place = options.target.starts_with("unix:") && random() % 2 == 0;
        const std::string outcome = OutcomeOf(client, jobs[random() % jobs.size()], in_place);
        if (outcome != "right") std::this_thread::sleep_for(std::chrono::milliseconds(20));
        const std::scoped_lock lock(mutex);
        ++counts[outcome];
      } while (!load_stopping && std::chrono::steady_clock::now() < end);
    });
  }
  threads.clear();
  return counts;
}

}  // namespace
}  // namespace adaptpool

int main(int argc, char** argv) {
  if (argc != 6) {
    std::cerr << "usage: load_client ADDRESS heavy|mixed CLIENTS SECONDS RETRY_SECONDS\n";
    return 2;
  }
  std::signal(SIGTERM, [](int) { adaptpool::load_stopping = true; });
  const auto counts =
      adaptpool::RunLoad({.target = argv[1], .retry_for = std::chrono::seconds(std::stoi(argv[5]))},
                         adaptpool::MakeJobs(argv[2]), std::stoi(argv[3]),
                         std::chrono::duration<double>(std::stod(argv[4])));
  std::cout << "{\"" << absl::StrJoin(counts, ", \"", absl::PairFormatter("\": ")) << "}\n";
  return 0;
}
