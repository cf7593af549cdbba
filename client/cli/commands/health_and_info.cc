// `health` and `info`: the subcommands that ask a server about itself.

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands/commands.h"

namespace adaptpool::cli {
namespace {

// As the server's flags take it.
std::string FormatSize(int64_t bytes) {
  const char* unit = "B";
  for (const char* larger : {"KiB", "MiB", "GiB"}) {
    if (bytes == 0 || bytes % 1024 != 0) break;
    bytes /= 1024;
    unit = larger;
  }
  return absl::StrCat(bytes, unit);
}

}  // namespace

ExitStatus RunHealth(const ServerFlags& flags) {
  const absl::StatusOr<Client> client = ClientFromFlags(flags);
  if (!client.ok()) return Fail(kExitUsage, client.status());
  if (const absl::Status health = client->Health(); !health.ok()) return Fail(kExitFailed, health);
  PrintResult("SERVING");
  return kExitDone;
}

ExitStatus RunInfo(const ServerFlags& flags) {
  const absl::StatusOr<Client> client = ClientFromFlags(flags);
  if (!client.ok()) return Fail(kExitUsage, client.status());
  const absl::StatusOr<ServerInfo> info = client->GetInfo();
  if (!info.ok()) return Fail(kExitFailed, info.status());
  PrintResult("version: " + info->version);
  PrintResult("simd-target: " + info->simd_target);
  PrintResult(absl::StrCat("threads: ", info->limits.threads));
  PrintResult("memory-budget: " + FormatSize(info->limits.memory_budget));
  PrintResult("max-message-size: " + FormatSize(info->limits.max_message_size));
  PrintResult(absl::StrCat("max-calls: ", info->limits.max_calls));
  PrintResult(absl::StrCat("max-work: ", info->limits.max_work));
  PrintResult(absl::StrCat("shared-memory: ", info->shared_memory ? "on" : "off"));
  if (info->shared_memory) {
    PrintResult(absl::StrCat("max-shared-regions: ", info->limits.max_shared_regions));
    PrintResult("max-shared-memory: " + FormatSize(info->limits.max_shared_memory));
  }
  if (!info->sources.empty()) PrintResult("sources: " + absl::StrJoin(info->sources, ", "));
  return kExitDone;
}

}  // namespace adaptpool::cli
