// Runs tests/conformance/retries.json.

#include "client/cpp/transport/retries.h"

#include <gtest/gtest.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace adaptpool::test {
namespace {

absl::Status StatusOfCase(const nlohmann::json& json) {
  auto code = absl::StatusCode::kUnauthenticated;
  while (code != absl::StatusCode::kOk &&
         absl::StatusCodeToString(code) != json.at("code").get<std::string>()) {
    code = static_cast<absl::StatusCode>(static_cast<int>(code) - 1);
  }
  return {code, json.at("message").get<std::string>()};
}

TEST(RetriesTest, FollowTheTableOfAllClients) {
  using std::chrono::milliseconds;
  const auto cases =
      nlohmann::json::parse(std::ifstream(ADAPTPOOL_CONFORMANCE_DIR "/retries.json"));
  for (const nlohmann::json& given : cases) {
    SCOPED_TRACE(given.at("name").get<std::string>());
    const absl::Status failure = StatusOfCase(given.at("failure"));
    EXPECT_EQ(client::IsTransient(failure), given.contains("error"));
    if (!given.contains("error")) continue;

    const bool connected = given.at("connected");
    const milliseconds round(given.at("round_ms").get<int>());
    client::Retries retries(milliseconds(given.at("retry_for_ms").get<int>()));
    std::vector<int64_t> pauses;
    while (const auto pause = retries.Pause(connected, round, given.at("jitter"))) {
      pauses.push_back(pause->count());
    }
    EXPECT_EQ(pauses, given.at("pauses_ms").get<std::vector<int64_t>>());
    EXPECT_EQ(client::Retries::Error("a:1,b:2", connected, failure.message(),
                                     given.value("deadline_passed", false)),
              StatusOfCase(given.at("error")));
  }
}

}  // namespace
}  // namespace adaptpool::test
