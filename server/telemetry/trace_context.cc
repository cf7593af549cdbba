#include "server/telemetry/trace_context.h"

namespace adaptpool::server {

std::string ParseTraceId(std::string_view traceparent) {
  // The version, the trace id, the parent's id and the flags, where x is a lowercase hex digit.
  constexpr std::string_view kForm = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
  if (traceparent.size() < kForm.size()) return "";
  for (size_t i = 0; i < kForm.size(); ++i) {
    const std::string_view allowed = kForm[i] == 'x' ? "0123456789abcdef" : "-";
    if (allowed.find(traceparent[i]) == std::string_view::npos) return "";
  }
  const std::string_view version = traceparent.substr(0, 2);
  const std::string_view trace_id = traceparent.substr(3, 32);
  const std::string_view parent_id = traceparent.substr(36, 16);
  const std::string_view rest = traceparent.substr(kForm.size());

  // Only a later version may have more fields.
  const bool ends_well = rest.empty() || (version != "00" && rest.front() == '-');
  const auto is_set = [](std::string_view id) {
    return id.find_first_not_of('0') != std::string_view::npos;
  };
  const bool valid = version != "ff" && ends_well && is_set(trace_id) && is_set(parent_id);
  return valid ? std::string(trace_id) : "";
}

}  // namespace adaptpool::server
