#include "server/inference/codec/json_arrays.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "proto/codec/limits.h"
#include "server/inference/codec/elements.h"

namespace adaptpool::server {
namespace {

bool IsJsonSpace(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }
bool IsPunctuation(char c) {
  return c == ',' || c == ']' || c == '[' || c == ':' || c == '{' || c == '}';
}

// Whether it has as many digits as 2^53, and no exponent.
bool IsLongNumber(std::string_view token) {
  return token.size() >= 16 && token.find_first_not_of("-.0123456789") == std::string_view::npos;
}

// Takes JSON's tokens from the front of a text. It does not judge them.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) {}

  // The next token's first character, or 0 at the end.
  char Peek() {
    while (!rest_.empty() && IsJsonSpace(rest_.front())) rest_.remove_prefix(1);
    return rest_.empty() ? '\0' : rest_.front();
  }

  // Empty at the end.
  std::string_view Next() {
    const char first = Peek();
    size_t size = 1;
    if (first == '"') {
      while (size < rest_.size() && rest_[size] != '"') size += rest_[size] == '\\' ? 2 : 1;
      ++size;
    } else if (!IsPunctuation(first)) {
      while (size < rest_.size() && !IsPunctuation(rest_[size]) && !IsJsonSpace(rest_[size]))
        ++size;
    }
    return Take(size);
  }

  bool Skip(char punctuation) { return Peek() == punctuation && !Take(1).empty(); }

  // Up to the bracket that closes the next one, or else to the end.
  std::string_view NextArray() {
    size_t size = 0;
    for (int64_t depth = 0; size < rest_.size() && (size == 0 || depth > 0); ++size) {
      depth += static_cast<int>(rest_[size] == '[') - static_cast<int>(rest_[size] == ']');
    }
    return Take(size);
  }

 private:
  std::string_view Take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
};

class ArrayReader {
 public:
  ArrayReader(std::string_view array, InferInput& input) : tokens_(array), input_(input) {}

  // It goes at most kMaxRank calls deep.
  absl::Status Read(std::span<const int64_t> shape) {
    if (shape.empty()) return ReadElement();
    if (!tokens_.Skip('[')) return MisshapenError();
    for (int64_t i = 0; i < shape.front(); ++i) {
      if (i > 0 && !tokens_.Skip(',')) return MisshapenError();
      ADAPTPOOL_RETURN_IF_ERROR(Read(shape.subspan(1)));
    }
    return tokens_.Skip(']') ? absl::OkStatus() : MisshapenError();
  }

 private:
  absl::Status ReadElement() {
    std::string_view text = tokens_.Next();
    if (text.empty() || IsPunctuation(text.front())) return MisshapenError();
    if (text.size() > 2 && text.front() == '"' && text.back() == '"') {
      text = text.substr(1, text.size() - 2);
    }
    if (!ParseElement(text, input_.info.dtype, input_.converted.data() + count_ * width_)) {
      return input_.CannotHoldError(count_, std::string(text.substr(0, 64)));
    }
    ++count_;
    return absl::OkStatus();
  }

  absl::Status MisshapenError() const {
    return absl::InvalidArgumentError(absl::StrCat(
        "the data of ", input_.name, " must be a flat list, or nested as its shape ",
        FormatShape(input_.info.shape), " is, but is neither after ", count_, " elements"));
  }

  Tokens tokens_;
  InferInput& input_;
  const int64_t width_ = SizeOf(input_.info.dtype);
  int64_t count_ = 0;
};

// Of a well-formed array. Each one but the first follows a comma.
int64_t CountElements(std::string_view array) {
  if (array.find_first_not_of("[], \n\r\t") == std::string_view::npos) return 0;
  return std::ranges::count(array, ',') + 1;
}

}  // namespace

absl::StatusOr<SplitJson> SplitOffArrays(std::string_view json) {
  // That of the request, its "inputs", and one of those.
  constexpr int kTensorDepth = 3;
  SplitJson split;
  std::string& envelope = split.envelope;
  int64_t elements = 0;
  int depth = 0;
  Tokens tokens(json);
  for (std::string_view token; !(token = tokens.Next()).empty();) {
    if (std::ssize(envelope) + std::ssize(token) > kMaxEnvelopeBytes) {
      return absl::ResourceExhaustedError(absl::StrCat("the JSON has more than ", kMaxEnvelopeBytes,
                                                       " bytes beside its tensors' data"));
    }
    const size_t origin = token.data() - json.data();
    if (token == "]" || token == "}") --depth;
    if ((token == "[" || token == "{") && ++depth > kMaxEnvelopeDepth) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the JSON is nested more than ", kMaxEnvelopeDepth, " deep, outside its tensors' data"));
    }
    if (token == ":" && depth == kTensorDepth && envelope.ends_with(R"("data" )") &&
        tokens.Peek() == '[') {
      elements += CountElements(split.arrays.emplace_back(tokens.NextArray()));
      token = ":[]";
    }
    const bool needs_quotes = token == "NaN" || token == "Infinity" || token == "-Infinity" ||
                              (envelope.ends_with(": ") && IsLongNumber(token));
    // The space keeps two tokens from becoming one.
    envelope.append(needs_quotes ? "\"" : "").append(token).append(needs_quotes ? "\" " : " ");
    split.origins.resize(envelope.size(), origin);
  }
  if (elements <= wire::kMaxListEntries) return split;
  return absl::ResourceExhaustedError(
      absl::StrCat("the JSON has ", elements, " elements, but the limit is ", wire::kMaxListEntries,
                   "; send them as binary data"));
}

absl::Status ReadJsonArray(std::string_view array, InferInput& input) {
  const int64_t flat[] = {CountElements(array)};
  ADAPTPOOL_RETURN_IF_ERROR(input.MakeRoom(flat[0]));
  Tokens start(array);
  const bool nested = start.Skip('[') && start.Peek() == '[' && !input.info.shape.empty();
  return ArrayReader(array, input).Read(nested ? input.info.shape : std::span<const int64_t>(flat));
}

}  // namespace adaptpool::server
