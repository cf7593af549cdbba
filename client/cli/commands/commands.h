// The subcommands. Each takes its flags as they were typed, and prints its own results and errors.

#ifndef ADAPTPOOL_CLIENT_CLI_COMMANDS_COMMANDS_H_
#define ADAPTPOOL_CLIENT_CLI_COMMANDS_COMMANDS_H_

#include <optional>
#include <string>
#include <vector>

#include "client/cli/console.h"
#include "client/cli/flags/server_flags.h"
#include "client/cli/flags/spec_flags.h"

namespace adaptpool::cli {

struct PoolFlags {
  SpecFlags spec;
  ServerFlags server;
  std::vector<std::string> inputs;
  std::string output;
  std::vector<std::string> tensors;
  std::vector<std::string> excluded;
  std::optional<std::string> dtype;
  std::optional<int> threads;
  bool stack = false;
  bool concatenate = false;
  bool skip_existing = false;
  bool overwrite = false;
  bool no_sync = false;
};

struct ExplainFlags {
  std::string input_size;
  std::string size;
  bool json = false;
};

struct BenchFlags {
  SpecFlags spec;
  ServerFlags server;
  std::string shape;
  std::string dtype = "float32";
  std::optional<int> threads;
  bool json = false;
};

ExitStatus RunPool(const PoolFlags& flags);
ExitStatus RunExplain(const ExplainFlags& flags);
ExitStatus RunBench(const BenchFlags& flags);
ExitStatus RunHealth(const ServerFlags& flags);
ExitStatus RunInfo(const ServerFlags& flags);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_COMMANDS_COMMANDS_H_
