// Jobs for the client's tests, and the ways to send and compare them.

#ifndef ADAPTPOOL_TESTS_CLIENT_CPP_JOBS_H_
#define ADAPTPOOL_TESTS_CLIENT_CPP_JOBS_H_

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "adaptpool/client.h"

namespace adaptpool::test {

// Few distinct values, so that windows have ties.
Tensor RandomTensor(const TensorInfo& info, unsigned seed = 1);

// Reads from `tensor`, which must outlive it.
TensorSource SourceOf(const TensorView& tensor);

// A server with default flags, shared by the tests of this process.
const std::string& SharedServer();

// For one server at a time in this process.
std::string UnixAddress();

SharedTensor CopyToShared(const Client& client, const TensorView& tensor);

Client Connect(const std::string& target, ClientOptions options = {});

// Whether `remote` has the very dtypes, shapes and bytes that the embedded engine gives.
::testing::AssertionResult IsEmbeddedResult(const BatchOutcome& remote, const TensorView& input,
                                            const std::vector<Spec>& specs);

// Sends the job through the client, and compares as above.
::testing::AssertionResult PoolsAsEmbedded(const Client& client, const TensorView& input,
                                           const std::vector<Spec>& specs);

// The status of one small job.
absl::Status PoolSomething(const Client& client, const CallOptions& options = {});

}  // namespace adaptpool::test

#endif  // ADAPTPOOL_TESTS_CLIENT_CPP_JOBS_H_
