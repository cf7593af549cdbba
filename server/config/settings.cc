#include "server/config/settings.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <iostream>
#include <limits>
#include <map>
#include <regex>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "adaptpool/cgroup.h"
#include "adaptpool/executor.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/version.h"
#include "server/config/units.h"

namespace adaptpool::server {
namespace {

constexpr char kHelpFooter[] =
    R"(Each flag has a variable, which the flag overrides: --max-calls is ADAPTPOOL_MAX_CALLS.
ADAPTPOOL_LISTEN and ADAPTPOOL_SOURCE separate their values with commas. "The memory" is the lesser
of the RAM and the cgroup's limit.

Examples:
  adaptpool-server
  adaptpool-server --source features=/data/features
  adaptpool-server --listen unix:/tmp/adaptpool.sock --threads 4 --memory-budget 512MiB
  adaptpool-server --listen :50051 --tls-cert tls.crt --tls-key tls.key --metrics-listen :9090)";

// Stores the value that `origin`, a flag or a variable, gave. An error says what was expected.
using Setter = std::function<absl::Status(const std::string& text, const std::string& origin)>;

struct Flag {
  std::string name;
  const char* value_name;  // Null for a flag that takes no value.
  const char* help;
  Setter set;
  bool repeats = false;
  std::vector<std::string> given = {};
};

template <typename Integer>
Setter SetCount(Integer& target, Integer most) {
  return [&target, most](const std::string& text, const std::string&) {
    if (absl::SimpleAtoi(text, &target) && target >= 1 && target <= most) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("a whole number from 1 to ", most));
  };
}

Setter SetSize(int64_t& target, int64_t most) {
  return [&target, most](const std::string& text, const std::string&) {
    const std::optional<int64_t> size = ParseSize(text);
    if (!size) return absl::InvalidArgumentError("a size, such as 128MiB or 2GiB");
    // A bare "512" is more likely a forgotten unit than a wish.
    if (*size < kKiB) return absl::InvalidArgumentError("a size of at least 1KiB");
    if (*size > most) return absl::InvalidArgumentError("a size of at most " + FormatSize(most));
    target = *size;
    return absl::OkStatus();
  };
}

Setter SetDuration(std::chrono::milliseconds& target, bool may_be_zero) {
  return [&target, may_be_zero](const std::string& text, const std::string&) {
    const std::optional<std::chrono::milliseconds> duration = ParseDuration(text);
    if (!duration) return absl::InvalidArgumentError("a duration, such as 30s, 500ms or 5m");
    if (duration->count() == 0 && !may_be_zero) {
      return absl::InvalidArgumentError("a duration above 0");
    }
    target = *duration;
    return absl::OkStatus();
  };
}

Setter SetAddress(std::function<void(Address)> store, bool may_be_unix) {
  return [store = std::move(store), may_be_unix](const std::string& text,
                                                 const std::string& origin) -> absl::Status {
    ADAPTPOOL_ASSIGN_OR_RETURN(Address address, Address::Parse(text));
    if (address.is_unix() && !may_be_unix) return absl::InvalidArgumentError("HOST:PORT");
    address.origin = origin;
    store(std::move(address));
    return absl::OkStatus();
  };
}

Setter SetSwitch(bool& target) {
  return [&target](const std::string& text, const std::string&) {
    if (absl::SimpleAtob(text, &target)) return absl::OkStatus();
    return absl::InvalidArgumentError("1, true, 0 or false");
  };
}

Setter SetFile(std::optional<SettingFile>& target) {
  return [&target](const std::string& text, const std::string& origin) {
    if (text.empty()) return absl::InvalidArgumentError("the path of a PEM file");
    target = SettingFile{text, origin};
    return absl::OkStatus();
  };
}

template <typename Enum>
Setter SetChoice(Enum& target, std::map<std::string, Enum> choices, const char* expected) {
  return [&target, choices = std::move(choices), expected](const std::string& text,
                                                           const std::string&) {
    const auto choice = choices.find(absl::AsciiStrToLower(text));
    if (choice == choices.end()) return absl::InvalidArgumentError(expected);
    target = choice->second;
    return absl::OkStatus();
  };
}

std::vector<Flag> FlagsOf(Settings& settings) {
  constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();
  Limits& limits = settings.limits;
  return {
      {"--listen", "ADDR", "HOST:PORT or unix:PATH; may repeat; port 0 is any [127.0.0.1:50051]",
       SetAddress([&](Address address) { settings.listen.push_back(std::move(address)); }, true),
       true},
      {"--http-listen", "ADDR", "Serve the Open Inference Protocol over HTTP here, under /v2",
       SetAddress([&](Address address) { settings.http_listen = std::move(address); }, true)},
      {"--source", "NAME=DIR", "Let every caller pool the files in DIR, as NAME/path; may repeat",
       [&](const std::string& text, const std::string&) {
         return AddSourceFolder(text, settings.sources);
       },
       true},
      {"--threads", "N", "Threads that pool [the CPUs that the cgroup allows]",
       SetCount(limits.threads, 1024)},
      {"--memory-budget", "SIZE", "Bytes that all jobs may hold [half the memory]",
       SetSize(limits.memory_budget, kUnbounded)},
      {"--message-memory", "SIZE", "Bytes of all the messages received [a quarter of the memory]",
       SetSize(limits.message_memory, kUnbounded)},
      {"--max-message-size", "SIZE", "The largest request message [64MiB; less in small memory]",
       SetSize(limits.max_message_size, 2 * kGiB)},
      {"--max-calls", "N",
       "Pooling calls in progress at once [32 a thread, at least 128; less in small memory]",
       SetCount(limits.max_calls, 1'000'000)},
      {"--max-work", "N", "Elements that one call may read and write [100000000000]",
       SetCount(limits.max_work, kUnbounded)},
      {"--no-shared-memory", nullptr, "Take no shared memory from clients on unix: addresses",
       SetSwitch(settings.no_shared_memory)},
      {"--max-shared-regions", "N", "Regions of shared memory, of all clients [512]",
       SetCount(limits.max_shared_regions, 16'384)},
      {"--max-shared-memory", "SIZE", "Bytes of those regions [a quarter of the memory]",
       SetSize(limits.max_shared_memory, kUnbounded)},
      {"--max-connections", "N", "Open connections for each address [1024]",
       SetCount(settings.max_connections, 1'000'000)},
      {"--max-connection-age", "TIME", "When a client is asked to reconnect; 0 is never [5m]",
       SetDuration(settings.max_connection_age, true)},
      {"--stall-timeout", "TIME", "How long a client may make too little progress [60s]",
       SetDuration(settings.stall_timeout, false)},
      {"--drain-timeout", "TIME", "How long calls may go on after SIGTERM or SIGINT [30s]",
       SetDuration(settings.drain_timeout, true)},
      {"--metrics-listen", "ADDR", "Serve Prometheus metrics at /metrics on this HOST:PORT",
       SetAddress([&](Address address) { settings.metrics_listen = std::move(address); }, false)},
      {"--health-listen", "ADDR", "Also serve gRPC health here, alone and in plaintext",
       SetAddress([&](Address address) { settings.health_listen = std::move(address); }, true)},
      {"--tls-cert", "FILE", "Serve TLS with this certificate chain", SetFile(settings.tls.cert)},
      {"--tls-key", "FILE", "The certificate's private key", SetFile(settings.tls.key)},
      {"--tls-client-ca", "FILE", "Require client certificates that these CAs signed",
       SetFile(settings.tls.client_ca)},
      {"--log-level", "LEVEL", "debug, info, warning, error or off [info]",
       SetChoice(settings.log_level,
                 {{"trace", LogLevel::kDebug},
                  {"debug", LogLevel::kDebug},
                  {"info", LogLevel::kInfo},
                  {"warn", LogLevel::kWarning},
                  {"warning", LogLevel::kWarning},
                  {"error", LogLevel::kError},
                  {"off", LogLevel::kOff}},
                 "debug, info, warning, error or off")},
      {"--log-format", "FORMAT", "text or json [text]",
       SetChoice(settings.log_format, {{"text", LogFormat::kText}, {"json", LogFormat::kJson}},
                 "text or json")},
  };
}

// Fills in each flag's `given`. False if there is nothing more to do.
absl::StatusOr<bool> ReadCommandLine(int argc, const char* const* argv, std::vector<Flag>& flags) {
  CLI::App app("Serves adaptive pooling over gRPC and HTTP.", "adaptpool-server");
  app.set_version_flag("--version", absl::StrCat("adaptpool-server ", Version()));
  app.get_formatter()->column_width(32);
  for (const Flag& flag : flags) {
    if (flag.value_name == nullptr) {
      app.add_flag(flag.name)->description(flag.help);
      continue;
    }
    app.add_option(flag.name, CLI::callback_t(), flag.help)
        ->type_name(flag.value_name)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
  app.allow_extras();
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    // Printed apart, since CLI11 would reflow the examples.
    std::cout << app.help() << kHelpFooter << '\n';
    return false;
  } catch (const CLI::CallForVersion& version) {
    std::cout << version.what() << '\n';
    return false;
  } catch (const CLI::ParseError& error) {
    return absl::InvalidArgumentError(error.what());
  }
  if (const std::vector<std::string> extras = app.remaining(); !extras.empty()) {
    return absl::InvalidArgumentError(absl::StrCat("unknown argument ", extras[0], "; see --help"));
  }
  for (Flag& flag : flags) flag.given = app.get_option(flag.name)->results();
  return true;
}

std::string VariableOf(const Flag& flag) {
  return "ADAPTPOOL_" +
         absl::StrReplaceAll(absl::AsciiStrToUpper(flag.name.substr(2)), {{"-", "_"}});
}

absl::Status ApplyFlag(const Flag& flag) {
  std::string origin = flag.name;
  std::vector<std::string> values = flag.given;
  if (values.empty()) {
    origin = VariableOf(flag);
    // Compose and Kubernetes templates write an empty value for a setting that was left out. That
    // must not turn TLS off, so there it is an error.
    if (const char* value = std::getenv(origin.c_str());
        value != nullptr && (*value != '\0' || flag.name.starts_with("--tls-"))) {
      values = {value};
      if (flag.repeats) values = absl::StrSplit(value, ',');
    }
  }
  for (std::string& value : values) {
    absl::StripAsciiWhitespace(&value);
    if (const absl::Status status = flag.set(value, origin); !status.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat(origin, " is \"", value, "\", but must be ", status.message()));
    }
  }
  return absl::OkStatus();
}

// An unknown variable is an error if it may have been meant for TLS, and otherwise worth a warning.
absl::Status CheckVariables(const std::vector<Flag>& flags, std::vector<std::string>& unknown) {
  const std::regex ours("ADAPT_?POOL.*", std::regex::icase);
  // Those of the clients and the build, and those that Kubernetes sets for each Service.
  const std::regex for_others(
      R"(ADAPTPOOL_(SERVER|BUILD_DIR)|\w*_(SERVICE_(HOST|PORT\w*)|PORT(_\d+_\w+)?))");
  const std::regex for_tls(".*(TLS|TSL|SSL|CERT|KEY|CLIENT_?CA|_CA(_.*)?$).*", std::regex::icase);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (!std::regex_match(name, ours) || std::regex_match(name, for_others) ||
        std::ranges::count(flags, name, VariableOf) > 0) {
      continue;
    }
    if (std::regex_match(name, for_tls)) {
      return absl::InvalidArgumentError(
          absl::StrCat(name,
                       " is not a setting; those of TLS are ADAPTPOOL_TLS_CERT, "
                       "ADAPTPOOL_TLS_KEY and ADAPTPOOL_TLS_CLIENT_CA"));
    }
    unknown.push_back(name);
  }
  return absl::OkStatus();
}

absl::Status CheckTlsFlags(const TlsFiles& tls) {
  std::vector<std::string> missing;
  if (!tls.cert) missing.emplace_back("--tls-cert (ADAPTPOOL_TLS_CERT)");
  if (!tls.key) missing.emplace_back("--tls-key (ADAPTPOOL_TLS_KEY)");
  for (const auto* file : {&tls.cert, &tls.key, &tls.client_ca}) {
    if (*file && !missing.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat((*file)->origin, " also needs ", absl::StrJoin(missing, " and ")));
    }
  }
  return absl::OkStatus();
}

// GetInfo has one answer for all the Unix addresses. With TLS, PATH.memory would be a way round it.
bool OffersSharedMemory(const Settings& settings) {
  const auto can_share = [](const Address& address) {
    return !address.is_unix() || address.ForSharedMemory().has_value();
  };
  return !settings.no_shared_memory && !settings.tls.cert &&
         std::ranges::any_of(settings.listen, &Address::is_unix) &&
         std::ranges::all_of(settings.listen, can_share);
}

}  // namespace

absl::StatusOr<std::optional<Settings>> ReadSettings(int argc, const char* const* argv) {
  Settings settings;
  settings.limits = {.threads = DefaultThreadCount(),
                     .memory_budget = 0,
                     .message_memory = 0,
                     .max_message_size = 0,
                     .max_calls = 0,
                     .max_shared_memory = 0};

  std::vector<Flag> flags = FlagsOf(settings);
  ADAPTPOOL_ASSIGN_OR_RETURN(const bool proceed, ReadCommandLine(argc, argv, flags));
  if (!proceed) return std::nullopt;
  for (const Flag& flag : flags) ADAPTPOOL_RETURN_IF_ERROR(ApplyFlag(flag));
  ADAPTPOOL_RETURN_IF_ERROR(CheckVariables(flags, settings.unknown_variables));
  ADAPTPOOL_RETURN_IF_ERROR(CheckTlsFlags(settings.tls));

  if (settings.listen.empty()) {
    settings.listen.push_back({.host = "127.0.0.1", .port = 50051, .origin = "--listen"});
  }
  const int64_t ram = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  Limits& limits = settings.limits;
  limits.SetDefaults(std::min(ram, ReadCgroupLimits().memory_bytes.value_or(ram)));
  if (!OffersSharedMemory(settings)) limits.max_shared_memory = limits.max_shared_regions = 0;
  if (limits.message_memory < 2 * limits.max_message_size) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--message-memory is ", FormatSize(limits.message_memory),
        ", but must be at least twice --max-message-size, ", FormatSize(limits.max_message_size)));
  }
  return settings;
}

}  // namespace adaptpool::server
