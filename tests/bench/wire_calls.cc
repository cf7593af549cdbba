// Times calls to adaptpool-server beside their baselines, for wire.py. It checks each result
// against the embedded engine, and prints the contenders' median seconds as a JSON object.
//
//   wire_calls tensor SERVER SOCKET_PORT DTYPE SHAPE max|avg SIZE first|last yes|no
//   wire_calls unary|tiny|batch SERVER PLAIN_SERVICE
//   wire_calls inference SERVER HTTP_PORT SOCKET_PORT
//
// `wire_calls shared ...` makes the calls that shared_memory.py times, and that gives its protocol.

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <iostream>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "adaptpool/client.h"
#include "adaptpool/v1/pooling.grpc.pb.h"
#include "inference/inference.grpc.pb.h"
#include "tests/bench/bare_socket.h"

namespace adaptpool::bench {
namespace {

using Arguments = std::vector<std::string>;

template <typename T>
T ValueOf(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

void RequireOk(const grpc::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.error_message());
}

void RequireSame(std::span<const std::byte> remote, const Tensor& embedded) {
  if (!std::ranges::equal(remote, embedded.data.span())) {
    throw std::runtime_error("the server's result is not the embedded engine's");
  }
}

void RequireSame(const Result& remote, const Result& embedded) {
  RequireSame(remote.output.data.span(), embedded.output);
  if (embedded.indices) RequireSame(remote.indices.value().data.span(), *embedded.indices);
}

std::vector<int64_t> ParseLengths(const std::string& text) {
  std::vector<int64_t> lengths;
  for (const std::string_view entry : absl::StrSplit(text, ',')) {
    lengths.push_back(std::stoll(std::string(entry)));
  }
  return lengths;
}

Tensor RandomTensor(const TensorInfo& info) {
  Tensor tensor = ValueOf(Tensor::Allocate(info));
  std::minstd_rand random(1);
  const size_t element_bytes = SizeOf(info.dtype);
  for (size_t offset = 0; offset < tensor.data.size(); offset += element_bytes) {
    const auto bits = static_cast<int32_t>(random());
    const double value = IsFloat(info.dtype) ? bits * 0x1p-31 : bits % 128;
    if (!StoreFromDouble(info.dtype, value, tensor.data.data() + offset)) {
      throw std::logic_error("every dtype holds 0 to 127");
    }
  }
  return tensor;
}

struct Contender {
  const char* name;
  std::function<void()> call;
};

// The contenders take turns, so that the machine's noise falls on all alike. A turn is `calls`
// calls, each timed; the first two rounds only warm up.
void Race(int rounds, int calls, const std::vector<Contender>& contenders) {
  std::vector<std::vector<double>> seconds(contenders.size());
  for (int round = -2; round < rounds; ++round) {
    for (size_t i = 0; i < contenders.size(); ++i) {
      for (int call = 0; call < calls; ++call) {
        const auto start = std::chrono::steady_clock::now();
        contenders[i].call();
        const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
        if (round >= 0) seconds[i].push_back(took.count());
      }
    }
  }
  for (size_t i = 0; i < contenders.size(); ++i) {
    std::ranges::sort(seconds[i]);
    std::cout << (i == 0 ? "{\"" : ", \"") << contenders[i].name
              << "\": " << seconds[i][seconds[i].size() / 2];
  }
  std::cout << "}\n";
}

std::unique_ptr<v1::PoolingService::Stub> GeneratedStub(const std::string& address) {
  return v1::PoolingService::NewStub(
      grpc::CreateChannel(address, grpc::InsecureChannelCredentials()));
}

// From `max|avg SIZE first|last yes|no`, which start at `first`.
Spec ParseSpec(const Arguments& args, size_t first) {
  Spec spec = {.reduction = args.at(first) == "max" ? Reduction::kMax : Reduction::kAvg,
               .output_size = ParseLengths(args.at(first + 1)),
               .return_indices = args.at(first + 3) == "yes"};
  if (args.at(first + 2) == "last") spec.axis = -static_cast<int>(spec.output_size.size()) - 1;
  return spec;
}

void CallInSharedMemory(const Arguments& args) {
  const Client client = ValueOf(Client::Create({.target = args.at(0)}));
  const TensorInfo info = {ParseDType(args.at(1)).value(), ParseLengths(args.at(2))};
  const Spec spec = ParseSpec(args, 3);
  SharedTensor shared = ValueOf(client.Empty(info));
  Tensor ordinary = ValueOf(Tensor::Allocate(info));
  std::cin.read(reinterpret_cast<char*>(shared.data().data()), std::ssize(shared.data()));
  std::ranges::copy(shared.data(), ordinary.data.data());

  for (const TensorView& input : {shared.view(), ordinary.view()}) {
    const Tensor output = ValueOf(client.Pool(input, spec)).output;
    std::cout.write(reinterpret_cast<const char*>(output.data.data()), std::ssize(output.data));
  }
  std::string kind;
  for (int calls = 0; std::cin >> kind >> calls;) {  // Reading flushes std::cout.
    const TensorView input = kind == "empty" ? shared.view() : ordinary.view();
    for (int call = 0; call < calls; ++call) ValueOf(client.Pool(input, spec));
    std::cout << '\n';
  }
}

void TimeTensor(const Arguments& args) {
  const Client client = ValueOf(Client::Create({.target = args.at(0)}));
  const SocketSender socket(std::stoi(args.at(1)));
  const Tensor input = RandomTensor({ParseDType(args.at(2)).value(), ParseLengths(args.at(3))});
  const Spec spec = ParseSpec(args, 4);

  RequireSame(ValueOf(client.Pool(input.view(), spec)), ValueOf(Pool(input.view(), spec)));
  Race(15, 1,
       {{"adaptpool", [&] { ValueOf(client.Pool(input.view(), spec)); }},
        {"socket", [&] { socket.Send(input.data.span()); }}});
}

// 32 MiB for an adaptive avg to 7x7, as a generated client sends it.
struct LargeJob {
  LargeJob() {
    request.mutable_input()->set_dtype(v1::DTYPE_FLOAT32);
    for (const int64_t length : input.info.shape) request.mutable_input()->add_shape(length);
    request.mutable_input()->set_data(input.data.data(), input.data.size());
    v1::Spec& spec = *request.add_specs();
    spec.set_reduction(v1::REDUCTION_AVG);
    spec.add_output_size(7);
    spec.add_output_size(7);
  }

  std::string CallPool(v1::PoolingService::Stub& stub) const {
    grpc::ClientContext context;
    v1::PoolResponse response;
    RequireOk(stub.Pool(&context, request, &response));
    return std::move(*response.mutable_results(0)->mutable_output()->mutable_data());
  }

  void RequireEndsWithOutput(const std::string& reply) const {
    const size_t size = std::min(reply.size(), embedded.output.data.size());
    RequireSame(std::as_bytes(std::span(reply)).last(size), embedded.output);
  }

  const Tensor input = RandomTensor({DType::kFloat32, {8, 256, 64, 64}});
  const Result embedded =
      ValueOf(Pool(input.view(), Spec{.reduction = Reduction::kAvg, .output_size = {7, 7}}));
  v1::PoolRequest request;
};

void TimeUnary(const Arguments& args) {
  const LargeJob job;
  const auto server = GeneratedStub(args.at(0));
  const auto plain = GeneratedStub(args.at(1));
  job.RequireEndsWithOutput(job.CallPool(*server));
  job.RequireEndsWithOutput(job.CallPool(*plain));
  Race(21, 1,
       {{"adaptpool", [&] { job.CallPool(*server); }}, {"plain", [&] { job.CallPool(*plain); }}});
}

void TimeInference(const Arguments& args) {
  const LargeJob job;
  const std::span<const std::byte> bytes = job.input.data.span();
  const auto channel = grpc::CreateChannel(args.at(0), grpc::InsecureChannelCredentials());
  v1::PoolingService::Stub own(channel);
  inference::GRPCInferenceService::Stub open(channel);
  inference::ModelInferRequest request;
  request.set_model_name("adaptive_avg_pool2d");
  (*request.mutable_parameters())["output_size"].set_int64_param(7);
  auto& tensor = *request.add_inputs();
  tensor.set_name("input");
  tensor.set_datatype("FP32");
  *tensor.mutable_shape() = job.request.input().shape();
  request.add_raw_input_contents(job.request.input().data());
  const auto infer = [&] {
    grpc::ClientContext context;
    inference::ModelInferResponse response;
    RequireOk(open.ModelInfer(&context, request, &response));
    return std::move(*response.mutable_raw_output_contents(0));
  };

  const std::string json = absl::StrCat(
      R"({"inputs":[{"name":"input","datatype":"FP32","shape":)", FormatShape(job.input.info.shape),
      R"(,"parameters":{"binary_data_size":)", bytes.size(),
      R"(}}],"parameters":{"output_size":7,"binary_data_output":true}})");
  const std::string start = absl::StrCat(
      "POST /v2/models/adaptive_avg_pool2d/infer HTTP/1.1\r\nHost: localhost\r\nContent-Length: ",
      json.size() + bytes.size(), "\r\nInference-Header-Content-Length: ", json.size(), "\r\n\r\n",
      json);
  const SocketSender http(std::stoi(args.at(1)));
  const SocketSender socket(std::stoi(args.at(2)));

  job.RequireEndsWithOutput(job.CallPool(own));
  job.RequireEndsWithOutput(infer());
  job.RequireEndsWithOutput(http.Post(start, bytes));
  Race(21, 3,
       {{"pool", [&] { job.CallPool(own); }},
        {"infer", infer},
        {"http", [&] { http.Post(start, bytes); }},
        {"socket", [&] { socket.Send(bytes); }}});
}

void TimeTiny(const Arguments& args, bool batched) {
  const Client client = ValueOf(Client::Create({.target = args.at(0)}));
  const Tensor input = RandomTensor({DType::kFloat32, {1, 3, 32}});
  const BatchJob job = {.input = input.view(),
                        .specs = {{.output_size = {16}, .return_indices = true}}};
  const Result embedded = ValueOf(Pool(job.input, job.specs.front()));
  const auto call = [&] { return ValueOf(client.Pool(job.input, job.specs.front())); };
  RequireSame(call(), embedded);

  if (batched) {
    const std::vector<BatchJob> jobs(1000, job);
    for (BatchOutcome& outcome : ValueOf(client.PoolBatch(jobs))) {
      RequireSame(ValueOf(std::move(outcome)).front(), embedded);
    }
    Race(15, 1,
         {{"adaptpool", [&] { ValueOf(client.PoolBatch(jobs)); }},
          {"calls", [&] { std::ranges::for_each(jobs, [&](const BatchJob&) { call(); }); }}});
    return;
  }
  const auto plain = GeneratedStub(args.at(1));
  const auto empty_call = [&] {
    grpc::ClientContext context;
    v1::GetInfoResponse response;
    RequireOk(plain->GetInfo(&context, {}, &response));
  };
  Race(100, 50, {{"adaptpool", call}, {"plain", empty_call}});
}

void RunPart(const std::string& part, const Arguments& args) {
  if (part == "tensor") {
    TimeTensor(args);
  } else if (part == "shared") {
    CallInSharedMemory(args);
  } else if (part == "unary") {
    TimeUnary(args);
  } else if (part == "inference") {
    TimeInference(args);
  } else if (part == "tiny" || part == "batch") {
    TimeTiny(args, part == "batch");
  } else {
    throw std::invalid_argument("expected tensor, shared, unary, inference, tiny or batch");
  }
}

}  // namespace
}  // namespace adaptpool::bench

int main(int argc, char** argv) try {
  adaptpool::bench::RunPart(argc > 1 ? argv[1] : "", {argv + std::min(argc, 2), argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::cerr << "wire_calls: " << error.what() << '\n';
  return 1;
}
