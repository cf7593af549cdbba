#include "formats/npy.h"

#include <charconv>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "adaptpool/status_macros.h"

namespace adaptpool {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr uint64_t kMaxNpyHeaderBytes = uint64_t{1} << 20;
// NumPy's own limit. Without one, a few deflated bytes could unpack to a shape of megabytes.
constexpr size_t kMaxNpyRank = 64;

// The header, such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }.
struct NpyHeader {
  std::string descr;  // Empty for a structured type.
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

// Parses the few Python literals that a header holds.
class NpyHeaderParser {
 public:
  explicit NpyHeaderParser(std::string_view text) : rest_(text) {}

  std::optional<NpyHeader> Parse() {
    std::optional<std::string> descr;
    std::optional<bool> fortran_order;
    std::optional<std::vector<int64_t>> shape;
    const bool parsed = Sequence("{", "}", [&] {
      const std::optional<std::string> key = String();
      if (!Take(":")) return false;
      if (key == "descr") return (descr = Descr()).has_value();
      if (key == "fortran_order") return (fortran_order = Bool()).has_value();
      return key == "shape" && (shape = Shape()).has_value();
    });
    if (!parsed || !descr || !fortran_order || !shape) return std::nullopt;
    return NpyHeader{*std::move(descr), *fortran_order, *std::move(shape)};
  }

 private:
  void SkipSpace() {
    while (!rest_.empty() && absl::ascii_isspace(rest_.front())) rest_.remove_prefix(1);
  }

  bool Take(std::string_view token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  // Items between brackets, with a comma after each or after all but the last.
  template <typename ParseItem>
  bool Sequence(std::string_view open, std::string_view close, ParseItem parse_item) {
    if (!Take(open)) return false;
    while (!Take(close)) {
      if (!parse_item()) return false;
      if (!Take(",")) return Take(close);
    }
    return true;
  }

  // Leaves escapes as they are.
  std::optional<std::string> String() {
    Take("u");  // Python 2.
    if (!rest_.starts_with('\'') && !rest_.starts_with('"')) return std::nullopt;
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != rest_[0]) end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) return std::nullopt;
    std::string text(rest_.substr(1, end - 1));
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::optional<bool> Bool() {
    if (Take("True")) return true;
    if (Take("False")) return false;
    return std::nullopt;
  }

  // A type string, or a list of fields, which is passed over.
  std::optional<std::string> Descr() {
    if (!Take("[")) return String();
    for (int64_t depth = 1; depth > 0;) {
      if (rest_.empty()) return std::nullopt;
      const char next = rest_.front();
      if (next == '\'' || next == '"') {
        if (!String()) return std::nullopt;
        continue;
      }
      if (next == '[') ++depth;
      if (next == ']') --depth;
      rest_.remove_prefix(1);
    }
    return "";
  }

  std::optional<std::vector<int64_t>> Shape() {
    std::vector<int64_t> shape;
    const bool parsed = Sequence("(", ")", [&] {
      int64_t length = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), length);
      if (error != std::errc() || length < 0 || shape.size() == kMaxNpyRank) return false;
      rest_.remove_prefix(end - rest_.data());
      Take("L");  // Python 2.
      shape.push_back(length);
      return true;
    });
    if (!parsed) return std::nullopt;
    return shape;
  }

  std::string_view rest_;
};

// The type string without its byte order, such as "f4".
std::string NpyTypeCode(DType dtype) {
  if (dtype == DType::kBFloat16) return "V2";
  const char* kind = IsFloat(dtype) ? "f" : IsUnsigned(dtype) ? "u" : "i";
  return absl::StrCat(kind, SizeOf(dtype));
}

std::string DescribeNpyType(const std::string& code) {
  if (code.empty()) return "a structured array";
  switch (code.front()) {
    case 'O':
      return "an object array (pickled Python objects)";
    case 'c':
      return "a complex array";
    case 'S':
    case 'U':
      return "an array of strings";
    case 'M':
    case 'm':
      return "an array of dates or durations";
    default:
      return absl::StrCat("an array of the unsupported type ", Quoted(code));
  }
}

void SetNpyType(std::string code, Member& member) {
  member.big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.erase(0, 1);
  member.boolean = code == "b1";
  if (member.boolean) code = "u1";
  for (const DType dtype : kAllDTypes) {
    if (code == NpyTypeCode(dtype)) member.dtype = dtype;
  }
  member.opaque = member.dtype == DType::kBFloat16;
  if (!member.dtype) member.kind = DescribeNpyType(code);
}

class NpyFile final : public TensorFile {
 public:
  explicit NpyFile(Member array) : array_(std::move(array)) {}

  std::span<const Member> members() const override { return {&array_, 1}; }

  absl::Status WriteLike(std::span<const OutputMember> outputs, ByteStore& to) override {
    const Tensor& tensor = *outputs.front().tensor;
    const std::string preamble = NpyPreamble(tensor.info);
    ADAPTPOOL_RETURN_IF_ERROR(to.Write(0, BytesOf(preamble)));
    return to.Write(std::ssize(preamble), tensor.data.span());
  }

 private:
  Member array_;
};

bool IsNpy(const std::string& start) { return start.starts_with(kNpyMagic); }

absl::StatusOr<std::unique_ptr<TensorFile>> OpenNpy(ByteSource& source) {
  ADAPTPOOL_ASSIGN_OR_RETURN(Member array, ReadNpyArray(source));
  return std::make_unique<NpyFile>(std::move(array));
}

}  // namespace

const Format kNpyFormat = {".npy", false, IsNpy, OpenNpy, nullptr};

absl::StatusOr<Member> ReadNpyArray(ByteSource& source) {
  constexpr int64_t kVersionAt = kNpyMagic.size();
  ADAPTPOOL_ASSIGN_OR_RETURN(const uint64_t version, ReadLittleEndian(source, kVersionAt, 2));
  if (version < 1 || version > 3) {
    return absl::InvalidArgumentError(absl::StrCat("the .npy version is ", version & 0xff, ".",
                                                   version >> 8,
                                                   ", but only 1.0 to 3.0 are known"));
  }
  const int length_bytes = version == 1 ? 2 : 4;
  ADAPTPOOL_ASSIGN_OR_RETURN(const uint64_t length,
                             ReadLittleEndian(source, kVersionAt + 2, length_bytes));
  if (length > kMaxNpyHeaderBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("the header claims ", length, " bytes, above the limit of 1 MiB"));
  }
  ADAPTPOOL_RETURN_IF_ERROR(source.AllowHeader(length));
  const int64_t header_at = kVersionAt + 2 + length_bytes;
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::string text, source.ReadString(header_at, length));
  std::optional<NpyHeader> header = NpyHeaderParser(text).Parse();
  if (!header) {
    return absl::InvalidArgumentError(
        absl::StrCat("the header is not a valid dict of descr, fortran_order and shape: ",
                     Quoted(std::string(absl::StripAsciiWhitespace(text)))));
  }

  Member member;
  member.shape = std::move(header->shape);
  member.fortran_order = header->fortran_order;
  SetNpyType(std::move(header->descr), member);
  if (!member.dtype) return member;

  ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize({*member.dtype, member.shape}, "array"));
  const int64_t data_at = header_at + std::ssize(text);
  const int64_t held = source.size() - data_at;
  if (bytes > held) {
    return absl::DataLossError(absl::StrCat("truncated: ", DTypeName(*member.dtype), " ",
                                            FormatShape(member.shape), " takes ", bytes,
                                            " bytes, but only ", held, " follow the header"));
  }
  if (bytes < held) {
    return absl::DataLossError(absl::StrCat(
        DTypeName(*member.dtype), " ", FormatShape(member.shape), " takes ", bytes, " bytes, but ",
        held, " follow the header; it is damaged, or holds several arrays, which need a .npz"));
  }
  member.data = std::make_unique<Slice>(source, data_at, bytes);
  return member;
}

std::string NpyPreamble(const TensorInfo& info) {
  std::string header =
      absl::StrCat("{'descr': '", SizeOf(info.dtype) == 1 ? "|" : "<", NpyTypeCode(info.dtype),
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(info.shape, ", "),
                   info.shape.size() == 1 ? ",), }" : "), }");
  // NumPy leaves this room too.
  constexpr size_t kDigitsOfAxis0 = 21;
  if (!info.shape.empty()) header.append(kDigitsOfAxis0 - absl::StrCat(info.shape[0]).size(), ' ');
  // The magic, the version, the length, the header and its newline end at a multiple of 64.
  header.append(63 - (kNpyMagic.size() + 4 + header.size()) % 64, ' ');
  header += '\n';
  return absl::StrCat(std::string(kNpyMagic), LittleEndian(1, 2), LittleEndian(header.size(), 2),
                      header);
}

}  // namespace adaptpool
