#include "proto/wire/utf8.h"

#include <utf8_validity.h>

#include <algorithm>

namespace adaptpool::wire {

std::string ToUtf8(std::string_view text, size_t max_bytes) {
  // A character that the limit cuts is seen whole, so that it is dropped and not replaced.
  std::string clean(text.substr(0, std::min(text.size(), max_bytes) + 3));
  const std::string_view view = clean;
  for (size_t at = 0; (at += utf8_range::SpanStructurallyValid(view.substr(at))) < view.size();) {
    clean[at] = '?';
  }
  clean.resize(utf8_range::SpanStructurallyValid(view.substr(0, max_bytes)));
  return clean;
}

}  // namespace adaptpool::wire
