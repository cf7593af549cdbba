// Sends one PoolBatch of three signals of different lengths, and prints each one's four peaks and
// where they are.
//
//   batch_client [ADDRESS]

#include <iostream>
#include <span>
#include <string>
#include <vector>

#include "adaptpool/client.h"

template <typename T>
void Print(const char* label, const adaptpool::Tensor& tensor) {
  std::cout << "  " << label << ' ' << adaptpool::FormatShape(tensor.info.shape) << ':';
  for (const T value : tensor.values<T>()) std::cout << ' ' << value;
  std::cout << '\n';
}

int main(int argc, char** argv) {
  const auto client = adaptpool::Client::Create({.target = argc > 1 ? argv[1] : "127.0.0.1:50051"});
  if (!client.ok()) {
    std::cerr << client.status().message() << '\n';
    return 1;
  }

  const std::vector<std::vector<float>> signals = {
      {1, 5, 2, 4, 3},
      {0, 0, 0, 0, 1, 0, 0},
      {9, 8, 7, 6, 5, 4, 3, 2, 1},
  };
  const adaptpool::Spec peaks = {
      .reduction = adaptpool::Reduction::kMax, .output_size = {4}, .return_indices = true};

  // A job only points at its signal, and the bytes go to the socket from there.
  std::vector<adaptpool::BatchJob> jobs;
  for (const std::vector<float>& signal : signals) {
    const adaptpool::TensorInfo info = {adaptpool::DType::kFloat32, {1, std::ssize(signal)}};
    jobs.push_back({.input = {info, std::as_bytes(std::span(signal))},
                    .specs = {peaks},
                    .name = "signal " + std::to_string(jobs.size())});
  }

  const auto outcomes = client->PoolBatch(jobs);
  if (!outcomes.ok()) {
    std::cerr << outcomes.status().message() << '\n';
    return 1;
  }

  int exit_status = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const adaptpool::BatchOutcome& outcome = (*outcomes)[i];
    if (!outcome.ok()) {  // A bad job fails alone.
      std::cerr << jobs[i].name << ": " << outcome.status().message() << '\n';
      exit_status = 1;
      continue;
    }
    const adaptpool::Result& result = outcome->front();  // One per spec.
    std::cout << jobs[i].name << '\n';
    Print<float>("output", result.output);
    Print<int64_t>("indices", *result.indices);
  }
  return exit_status;
}
