// Holds the traceparent parser to the standard's grammar, written as a regular expression.

#include <cstdint>
#include <cstdlib>
#include <regex>
#include <string>
#include <string_view>

#include "server/telemetry/trace_context.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::regex grammar(
      "(?!ff|00-[^]{53})[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(-|$"
      ")");
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  std::cmatch match;
  std::regex_search(text.begin(), text.end(), match, grammar,
                    std::regex_constants::match_continuous);
  if (adaptpool::server::ParseTraceId(text) != match.str(1)) std::abort();
  return 0;
}
