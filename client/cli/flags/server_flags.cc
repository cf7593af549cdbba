#include "client/cli/flags/server_flags.h"

#include <chrono>
#include <cstdlib>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "adaptpool/executor.h"
#include "adaptpool/status_macros.h"
#include "client/cli/disk/file.h"
#include "formats/tensor_file.h"

namespace adaptpool::cli {
namespace {

// 500ms, 10s, 2m, 1h30m, or a number of seconds.
absl::StatusOr<std::chrono::milliseconds> ParseDuration(const char* flag, const std::string& text) {
  absl::Duration duration;
  const bool parsed =
      absl::ParseDuration(text, &duration) || absl::ParseDuration(text + "s", &duration);
  if (!parsed || duration < absl::ZeroDuration() || duration > absl::Hours(24 * 365)) {
    return absl::InvalidArgumentError(absl::StrCat(
        flag, " is '", text, "', but must be a time of up to a year, such as 500ms, 10s or 2m"));
  }
  return absl::ToChronoMilliseconds(absl::Ceil(duration, absl::Milliseconds(1)));
}

absl::StatusOr<TlsOptions> TlsFromFlags(const ServerFlags& flags) {
  if (flags.tls_cert.has_value() != flags.tls_key.has_value()) {
    return absl::InvalidArgumentError("--tls-cert and --tls-key must be given together");
  }
  for (const auto& [flag, path] : {std::pair{"--tls-ca", flags.tls_ca},
                                   {"--tls-cert", flags.tls_cert},
                                   {"--tls-key", flags.tls_key}}) {
    if (!path) continue;
    ADAPTPOOL_RETURN_IF_ERROR(
        InContext(absl::StrCat(flag, " ", *path), DiskFile::OpenForReading(*path).status()));
  }
  return TlsOptions{flags.tls_ca.value_or(""), flags.tls_cert.value_or(""),
                    flags.tls_key.value_or("")};
}

bool HasTlsFlags(const ServerFlags& flags) {
  return flags.tls_ca || flags.tls_cert || flags.tls_key;
}

// KEY=VALUE, or KEY=@FILE, which keeps a secret out of the list of processes.
absl::Status AddMetadata(const std::string& text, Metadata& metadata) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) {
    return absl::InvalidArgumentError("--metadata must be KEY=VALUE or KEY=@FILE");
  }
  const std::string key = absl::AsciiStrToLower(text.substr(0, equals));
  std::string& value = metadata[key] = text.substr(equals + 1);
  if (!value.starts_with('@')) return absl::OkStatus();
  const std::string path = value.substr(1);
  const absl::StatusOr<std::unique_ptr<DiskFile>> file = DiskFile::OpenForReading(path);
  ADAPTPOOL_RETURN_IF_ERROR(InContext("--metadata " + path, file.status()));
  ADAPTPOOL_ASSIGN_OR_RETURN(value, (*file)->ReadString(0, (*file)->size()));
  if (!key.ends_with("-bin")) absl::StripAsciiWhitespace(&value);
  return absl::OkStatus();
}

absl::StatusOr<SourceFolders> SourcesFromFlags(const ServerFlags& flags) {
  SourceFolders sources;
  for (const std::string& text : flags.sources) {
    if (const absl::Status status = AddSourceFolder(text, sources); !status.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("--source is '", text, "', but must be ", status.message()));
    }
  }
  return sources;
}

absl::StatusOr<ClientOptions> OptionsFromFlags(const ServerFlags& flags) {
  ClientOptions options;
  if (flags.server) {
    if (flags.server->empty()) return absl::InvalidArgumentError("--server is empty");
    options.target = *flags.server;
  } else if (const char* target = std::getenv("ADAPTPOOL_SERVER"); target && *target != '\0') {
    options.target = target;
  }
  if (flags.timeout) {
    ADAPTPOOL_ASSIGN_OR_RETURN(options.timeout, ParseDuration("--timeout", *flags.timeout));
    if (options.timeout->count() == 0) {
      return absl::InvalidArgumentError("--timeout is 0; for no deadline, leave it out");
    }
  }
  if (flags.retry_for) {
    ADAPTPOOL_ASSIGN_OR_RETURN(options.retry_for, ParseDuration("--retry-for", *flags.retry_for));
  }
  if (HasTlsFlags(flags)) {
    ADAPTPOOL_ASSIGN_OR_RETURN(options.tls, TlsFromFlags(flags));
  }
  for (const std::string& text : flags.metadata) {
    ADAPTPOOL_RETURN_IF_ERROR(AddMetadata(text, options.metadata));
  }
  return options;
}

}  // namespace

absl::StatusOr<Client> ClientFromFlags(const ServerFlags& flags) {
  ADAPTPOOL_ASSIGN_OR_RETURN(ClientOptions options, OptionsFromFlags(flags));
  return Client::Create(std::move(options));
}

absl::StatusOr<std::unique_ptr<Backend>> BackendFromFlags(const ServerFlags& flags,
                                                          std::optional<int> threads) {
  const int count = threads ? *threads : DefaultThreadCount();
  if (flags.server) {
    ADAPTPOOL_ASSIGN_OR_RETURN(const ClientOptions options, OptionsFromFlags(flags));
    ADAPTPOOL_ASSIGN_OR_RETURN(Client client, Client::Create(options));
    ADAPTPOOL_ASSIGN_OR_RETURN(SourceFolders sources, SourcesFromFlags(flags));
    return MakeRemoteBackend(std::move(client), options.retry_for, count, std::move(sources));
  }
  if (!flags.sources.empty() || !flags.metadata.empty()) {
    return absl::InvalidArgumentError("--source and --metadata need --server");
  }
  if (flags.timeout || flags.retry_for || HasTlsFlags(flags)) {
    return absl::InvalidArgumentError("--timeout, --retry-for and the --tls flags need --server");
  }
  return MakeEmbeddedBackend(count);
}

}  // namespace adaptpool::cli
