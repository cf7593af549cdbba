#include "client/cpp/transport/channel_set.h"

#include <arpa/inet.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <netinet/in.h>

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "adaptpool/status_macros.h"

namespace adaptpool::client {
namespace {

constexpr std::chrono::seconds kReloadInterval(1);

absl::StatusOr<std::vector<std::string>> SplitTargets(const std::string& list) {
  std::vector<std::string> targets;
  for (const std::string_view piece : absl::StrSplit(list, ',')) {
    const std::string target(absl::StripAsciiWhitespace(piece));
    if (target.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the target \"", list, "\" has an empty address; expected HOST:PORT, or A,B"));
    }
    // gRPC's ipv4: and ipv6: targets are themselves lists of numeric addresses.
    const bool continues_list =
        !targets.empty() &&
        (targets.back().starts_with("ipv4:") || targets.back().starts_with("ipv6:")) &&
        (absl::ascii_isdigit(target.front()) || target.front() == '[');
    if (continues_list) {
      absl::StrAppend(&targets.back(), ",", target);
    } else {
      targets.push_back(target);
    }
  }
  return targets;
}

// The first host of a target such as "host:1", "dns://resolver/host:1" or "ipv6:[::1]:1,[::1]:2".
std::string HostOf(std::string_view target) {
  for (const char* scheme : {"dns:", "ipv4:", "ipv6:"}) target = absl::StripPrefix(target, scheme);
  target.remove_prefix(target.rfind('/') + 1);
  const char* end = absl::ConsumePrefix(&target, "[") ? "]" : ":,";
  return absl::AsciiStrToLower(absl::StripSuffix(target.substr(0, target.find_first_of(end)), "."));
}

// Whether a target names this machine, which to a proxy would mean the proxy's own.
bool IsLocal(const std::string& target) {
  if (target.starts_with("unix:") || target.starts_with("unix-abstract:")) return true;
  const std::string host = HostOf(target);
  const std::string as_ipv6 = absl::StrContains(host, ':') ? host : "::ffff:" + host;
  in6_addr ip = {};
  if (inet_pton(AF_INET6, as_ipv6.c_str(), &ip) != 1) return ("." + host).ends_with(".localhost");
  if (IN6_IS_ADDR_V4MAPPED(&ip)) return ip.s6_addr[12] == IN_LOOPBACKNET || ip.s6_addr32[3] == 0;
  return IN6_IS_ADDR_LOOPBACK(&ip) || IN6_IS_ADDR_UNSPECIFIED(&ip);
}

}  // namespace

grpc::ChannelArguments MakeChannelArguments(const std::string& target) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, IsLocal(target) ? 0 : 1);
  arguments.SetLoadBalancingPolicyName("round_robin");
  arguments.SetMaxReceiveMessageSize(-1);
  // The client retries by itself. gRPC's retries would hold on to every message sent.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A client's connections and their backoff are its own, not shared with the rest of the process.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // The defaults, up to 2 minutes and 30 s, would miss a restarted server for most of `retry_for`.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1'000);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 2'000);
  // Without pings, a call with no deadline would wait for ever on a host that has vanished.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  arguments.SetInt("grpc.http2.ping_timeout_ms", 20'000);  // Else a ping waits for a minute.
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return arguments;
}

absl::StatusOr<std::unique_ptr<ChannelSet>> ChannelSet::Create(const ClientOptions& options) {
  auto set = std::make_unique<ChannelSet>();
  ADAPTPOOL_ASSIGN_OR_RETURN(set->targets_, SplitTargets(options.target));
  set->tls_ = options.tls;
  if (set->tls_) {
    ADAPTPOOL_ASSIGN_OR_RETURN(set->credentials_, LoadCredentials(*set->tls_));
    set->next_reload_ = FromNow(kReloadInterval);
  }
  return set;
}

std::shared_ptr<const std::vector<Channel>> ChannelSet::Get() {
  const std::scoped_lock lock(mutex_);
  if (tls_ && Clock::now() >= next_reload_) {
    next_reload_ = FromNow(kReloadInterval);
    // Files that are halfway through a rotation fail to load, and the old ones stay in use.
    absl::StatusOr<Credentials> loaded = LoadCredentials(*tls_);
    if (loaded.ok() && *loaded != credentials_) {
      credentials_ = *std::move(loaded);
      channels_.reset();
    }
  }
  if (!channels_) Open();
  return channels_;
}

void ChannelSet::Open() {
  const std::shared_ptr<grpc::ChannelCredentials> credentials =
      tls_ ? grpc::SslCredentials({.pem_root_certs = credentials_.ca,
                                   .pem_private_key = credentials_.key,
                                   .pem_cert_chain = credentials_.cert})
           : grpc::InsecureChannelCredentials();
  auto channels = std::make_shared<std::vector<Channel>>();
  for (const std::string& target : targets_) {
    channels->push_back(
        grpc::CreateCustomChannel(target, credentials, MakeChannelArguments(target)));
  }
  channels_ = std::move(channels);
}

}  // namespace adaptpool::client
