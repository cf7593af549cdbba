#include "formats/safetensors.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "adaptpool/status_macros.h"
#include "formats/npy.h"
#include "nlohmann/json.hpp"

namespace adaptpool {
namespace {

// The limit of the safetensors package.
constexpr uint64_t kMaxSafetensorsHeaderBytes = 100'000'000;
constexpr int kLengthBytes = 8;
constexpr const char* kMetadataKey = "__metadata__";

using Metadata = std::map<std::string, std::string>;

// One tensor of the header.
struct Declaration {
  std::string name;
  std::string dtype;
  std::optional<std::vector<int64_t>> shape;
  std::vector<int64_t> offsets;
};

struct SafetensorsHeader {
  std::vector<Declaration> tensors;
  std::optional<Metadata> metadata;
};

// Takes the header from the JSON parser's events. A JSON tree would lose the tensors' order, hide a
// repeated name, and take 40 times the memory of a hostile header.
class SafetensorsHeaderReader final : public nlohmann::json::json_sax_t {
 public:
  absl::StatusOr<SafetensorsHeader> Read(const std::string& text) && {
    if (nlohmann::json::sax_parse(text, this)) return std::move(header_);
    if (error_.empty()) error_ = absl::StrCat("its entry ", Quoted(name_), " is malformed");
    return absl::InvalidArgumentError(absl::StrCat("the header is not valid: ", error_));
  }

  bool start_object(size_t) override {
    if (depth_ == 1 && in_metadata()) header_.metadata.emplace();
    if (depth_ == 1 && !in_metadata()) header_.tensors.push_back({.name = name_});
    return Enter(depth_ < 2 || in_unknown_field());
  }
  bool start_array(size_t) override {
    if (depth_ == 2 && in_field("shape")) header_.tensors.back().shape.emplace();
    return Enter((depth_ == 2 && numbers() != nullptr) || in_unknown_field());
  }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }

  bool key(std::string& text) override {
    if (depth_ == 2) field_ = text;
    if (depth_ != 1) return true;
    name_ = text;
    if (names_.insert(text).second) return true;
    error_ = absl::StrCat("two members are named ", Quoted(text));
    return false;
  }

  bool string(std::string& text) override {
    if (depth_ == 2 && in_metadata()) {
      (*header_.metadata)[field_] = text;
    } else if (depth_ == 2 && in_field("dtype")) {
      header_.tensors.back().dtype = text;
    } else {
      return in_unknown_field();
    }
    return true;
  }

  bool number_unsigned(number_unsigned_t value) override {
    std::vector<int64_t>* list = depth_ == 3 ? numbers() : nullptr;
    if (list == nullptr) return in_unknown_field();
    list->push_back(static_cast<int64_t>(value));
    return list->back() >= 0 && std::ssize(*list) <= kMostNumbers;
  }

  bool null() override { return (depth_ == 1 && in_metadata()) || in_unknown_field(); }
  bool boolean(bool) override { return in_unknown_field(); }
  bool number_integer(number_integer_t) override { return in_unknown_field(); }
  bool number_float(number_float_t, const std::string&) override { return in_unknown_field(); }
  bool binary(binary_t&) override { return false; }

  bool parse_error(size_t position, const std::string&, const nlohmann::json::exception&) override {
    error_ = absl::StrCat("it stops being JSON at byte ", position);
    return false;
  }

 private:
  static constexpr int kMostLevels = 32;
  static constexpr int kMostNumbers = 64;

  bool Enter(bool allowed) { return allowed && ++depth_ <= kMostLevels; }

  bool in_metadata() const { return name_ == kMetadataKey; }
  bool in_tensor() const { return depth_ >= 2 && !in_metadata(); }
  bool in_field(const char* field) const { return in_tensor() && field_ == field; }
  // The safetensors package passes over these too.
  bool in_unknown_field() const {
    return in_tensor() && field_ != "dtype" && field_ != "shape" && field_ != "data_offsets";
  }

  // The list that the current field fills, or null.
  std::vector<int64_t>* numbers() {
    if (in_field("shape")) return &*header_.tensors.back().shape;
    return in_field("data_offsets") ? &header_.tensors.back().offsets : nullptr;
  }

  SafetensorsHeader header_;
  std::set<std::string> names_;
  int depth_ = 0;
  std::string name_;   // The last key at depth 1.
  std::string field_;  // The last key at depth 2.
  std::string error_;
};

std::string SafetensorsTypeName(DType dtype) {
  if (dtype == DType::kBFloat16) return "BF16";
  const char* kind = IsFloat(dtype) ? "F" : IsUnsigned(dtype) ? "U" : "I";
  return absl::StrCat(kind, 8 * SizeOf(dtype));
}

// The data section is the rest of `source` from `data_at` on.
absl::StatusOr<Member> ToMember(const Declaration& tensor, ByteSource& source, int64_t data_at) {
  if (tensor.dtype.empty() || !tensor.shape || tensor.offsets.size() != 2 ||
      tensor.offsets[0] > tensor.offsets[1]) {
    return absl::InvalidArgumentError("the header lacks its dtype, shape or two data_offsets");
  }
  if (const int64_t held = source.size() - data_at; tensor.offsets[1] > held) {
    return absl::DataLossError(absl::StrCat("truncated: it ends at byte ", tensor.offsets[1],
                                            ", but only ", held, " follow the header"));
  }
  const int64_t bytes = tensor.offsets[1] - tensor.offsets[0];
  Member member{.name = tensor.name, .shape = *tensor.shape};
  member.data = std::make_unique<Slice>(source, data_at + tensor.offsets[0], bytes);
  member.boolean = tensor.dtype == "BOOL";
  if (member.boolean) member.dtype = DType::kUInt8;
  for (const DType dtype : kAllDTypes) {
    if (tensor.dtype == SafetensorsTypeName(dtype)) member.dtype = dtype;
  }
  if (member.dtype) {
    ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize({*member.dtype, member.shape}, bytes, "tensor"));
  } else if (tensor.dtype == "C64") {
    member.kind = "a complex array";
  } else {
    member.kind = absl::StrCat("an array of the unsupported type ", Quoted(tensor.dtype));
  }
  return member;
}

// The format has no checksum, so bytes left over are the only sign that the tensors have shifted.
absl::Status CheckCoverExactly(const std::vector<Declaration>& tensors, int64_t data_bytes) {
  std::multimap<int64_t, const Declaration*> by_start;
  for (const Declaration& tensor : tensors) {
    if (tensor.offsets[0] < tensor.offsets[1]) by_start.emplace(tensor.offsets[0], &tensor);
  }
  const Declaration* previous = nullptr;
  int64_t covered = 0;
  for (const auto& [start, tensor] : by_start) {
    if (previous != nullptr && start < previous->offsets[1]) {
      return absl::InvalidArgumentError(absl::StrCat("the members ", Quoted(previous->name),
                                                     " and ", Quoted(tensor->name), " overlap"));
    }
    previous = tensor;
    covered += tensor->offsets[1] - start;
  }
  if (covered == data_bytes) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("damaged: its tensors cover ", covered, " bytes, but ",
                                          data_bytes, " follow the header"));
}

std::string JsonString(const std::string& text) { return nlohmann::json(text).dump(); }

class SafetensorsFile final : public TensorFile {
 public:
  SafetensorsFile(SafetensorsHeader header, std::vector<Member> members)
      : header_(std::move(header)), members_(std::move(members)) {}

  std::span<const Member> members() const override { return members_; }

  absl::Status WriteLike(std::span<const OutputMember> outputs, ByteStore& to) override {
    const std::vector<int64_t> offsets = LayOut(outputs);
    std::vector<std::string> entries;
    if (header_.metadata) {
      entries.push_back(
          absl::StrCat(JsonString(kMetadataKey), ":", nlohmann::json(*header_.metadata).dump()));
    }
    for (size_t i = 0; i < outputs.size(); ++i) entries.push_back(Declare(outputs[i], offsets[i]));
    std::string header = absl::StrCat("{", absl::StrJoin(entries, ","), "}");
    header.append(7 - (header.size() + 7) % 8, ' ');
    if (header.size() > kMaxSafetensorsHeaderBytes) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the output's header would have ", header.size(), " bytes, above the limit of 100 MB"));
    }
    header.insert(0, LittleEndian(header.size(), kLengthBytes));

    ADAPTPOOL_RETURN_IF_ERROR(to.Write(0, BytesOf(header)));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const int64_t at = std::ssize(header) + offsets[i];
      ADAPTPOOL_RETURN_IF_ERROR(outputs[i].tensor != nullptr
                                    ? to.Write(at, outputs[i].tensor->data.span())
                                    : CopyBytes(*members_[outputs[i].original].data, to, at));
    }
    return absl::OkStatus();
  }

 private:
  int64_t SizeOfOutput(const OutputMember& output) const {
    return output.tensor != nullptr ? std::ssize(output.tensor->data.span())
                                    : members_[output.original].data->size();
  }

  // The format allows no gaps. With sizes that are multiples of 8 first, then of 4 and so on, each
  // tensor is still aligned, as readers that map the file need.
  std::vector<int64_t> LayOut(std::span<const OutputMember> outputs) const {
    std::vector<int64_t> offsets(outputs.size());
    int64_t end = 0;
    for (int zeros = 3; zeros >= 0; --zeros) {
      for (size_t i = 0; i < outputs.size(); ++i) {
        const int64_t size = SizeOfOutput(outputs[i]);
        if (std::countr_zero(static_cast<uint64_t>(size | 8)) != zeros) continue;
        offsets[i] = end;
        end += size;
      }
    }
    return offsets;
  }

  std::string Declare(const OutputMember& output, int64_t offset) const {
    const Declaration& original = header_.tensors[output.original];
    const Tensor* tensor = output.tensor;
    return absl::StrCat(
        JsonString(output.name), R"(:{"dtype":)",
        JsonString(tensor != nullptr ? SafetensorsTypeName(tensor->info.dtype) : original.dtype),
        R"(,"shape":[)",
        absl::StrJoin(tensor != nullptr ? tensor->info.shape : *original.shape, ","),
        R"(],"data_offsets":[)", offset, ",", offset + SizeOfOutput(output), "]}");
  }

  SafetensorsHeader header_;
  std::vector<Member> members_;
};

bool IsSafetensors(const std::string& start) {
  const size_t first = start.find_first_not_of(" \t\r\n", kLengthBytes);
  return first != std::string::npos && start[first] == '{';
}

absl::StatusOr<std::unique_ptr<TensorFile>> OpenSafetensors(ByteSource& source) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const uint64_t length, ReadLittleEndian(source, 0, kLengthBytes));
  if (length > kMaxSafetensorsHeaderBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("the header claims ", length, " bytes, above the limit of 100 MB"));
  }
  ADAPTPOOL_RETURN_IF_ERROR(source.AllowHeader(std::min<int64_t>(length, source.size())));
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::string text, source.ReadString(kLengthBytes, length));
  ADAPTPOOL_ASSIGN_OR_RETURN(SafetensorsHeader header, SafetensorsHeaderReader().Read(text));
  const int64_t data_at = kLengthBytes + std::ssize(text);
  std::vector<Member> members;
  for (const Declaration& tensor : header.tensors) {
    absl::StatusOr<Member> member = ToMember(tensor, source, data_at);
    if (!member.ok()) {
      return InContext(absl::StrCat("member ", Quoted(tensor.name)), member.status());
    }
    members.push_back(*std::move(member));
  }
  ADAPTPOOL_RETURN_IF_ERROR(CheckCoverExactly(header.tensors, source.size() - data_at));
  return std::make_unique<SafetensorsFile>(std::move(header), std::move(members));
}

absl::Status PackSafetensors(std::span<const NamedNpy> arrays, ByteStore& to) {
  SafetensorsHeader header;
  std::vector<Member> members;
  std::vector<OutputMember> outputs;
  for (const auto& [name, content] : arrays) {
    if (name == kMetadataKey) {
      return absl::InvalidArgumentError(
          absl::StrCat("a .safetensors file cannot have a tensor named ", Quoted(name),
                       ", which is reserved; rename the member, or write a .npz file"));
    }
    ADAPTPOOL_ASSIGN_OR_RETURN(Member array, ReadNpyArray(*content));
    header.tensors.push_back({name, SafetensorsTypeName(*array.dtype), array.shape});
    outputs.push_back({name, nullptr, members.size()});
    members.push_back(std::move(array));
  }
  return SafetensorsFile(std::move(header), std::move(members)).WriteLike(outputs, to);
}

}  // namespace

const Format kSafetensorsFormat = {".safetensors", true, IsSafetensors, OpenSafetensors,
                                   PackSafetensors};

}  // namespace adaptpool
