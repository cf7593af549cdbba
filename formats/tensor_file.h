// The one interface behind which the file formats stand.

#ifndef ADAPTPOOL_FORMATS_TENSOR_FILE_H_
#define ADAPTPOOL_FORMATS_TENSOR_FILE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/dtype.h"
#include "adaptpool/tensor.h"
#include "formats/bytes.h"

namespace adaptpool {

// One thing that a file holds: a tensor as it is stored, or something that can only be copied.
struct Member {
  std::string name;  // Empty in a .npy file.
  std::vector<int64_t> shape;

  // If unset, the engine has no such type, and `kind` says what it is: "an array of strings".
  std::optional<DType> dtype;
  std::string kind;
  // NumPy's nameless 2-byte type. `dtype` is then bfloat16, which is only a guess.
  bool opaque = false;
  // Bool, which `dtype` gives as uint8.
  bool boolean = false;

  bool big_endian = false;
  bool fortran_order = false;
  // With a `dtype`: exactly the elements that `shape` calls for.
  std::unique_ptr<ByteSource> data;
};

// One thing to write: `tensor` under `name`, or without a tensor the member `original` as it is.
struct OutputMember {
  std::string name;
  const Tensor* tensor = nullptr;
  size_t original = 0;
};

// A file whose headers have been read and checked against its size. One thread at a time may use it
// and its members.
class TensorFile {
 public:
  virtual ~TensorFile() = default;

  // In the file's order. Their names are distinct.
  virtual std::span<const Member> members() const = 0;

  // Writes a file of the same format, and with the same metadata, to an empty store. The names are
  // distinct. A format that is no archive takes exactly one tensor.
  virtual absl::Status WriteLike(std::span<const OutputMember> outputs, ByteStore& to) = 0;
};

// The bytes of a row-major .npy file, and the name that its array is to have in an archive.
struct NamedNpy {
  std::string name;
  ByteSource* content;
};

struct Format {
  const char* extension;  // With its dot.
  bool archive;
  // Whether a file that starts with these bytes, up to 64 of them, is of this format.
  bool (*recognizes)(const std::string& start);
  // `source` must outlive the result.
  absl::StatusOr<std::unique_ptr<TensorFile>> (*open)(ByteSource& source);
  // Writes a new archive to an empty store. Null for a format that is no archive.
  absl::Status (*pack)(std::span<const NamedNpy> arrays, ByteStore& to);
};

// The format whose extension ends `name` in any case, or null.
const Format* FormatOfName(const std::string& name);

// The format that `source` is in. An error says what it is instead, and what to do about that.
absl::StatusOr<const Format*> FormatOfContent(ByteSource& source);

// Opens `source`, which must be in the `expected` format if that is not null.
absl::StatusOr<std::unique_ptr<TensorFile>> OpenTensorFile(ByteSource& source,
                                                           const Format* expected);

// The refusal of a pickle or PyTorch file, which says how to convert it.
absl::Status PickleError(const char* what);

// A member for a message, such as "'x' (float32 [2,3])".
std::string DescribeMember(const Member& member);

// The first few items or members, for a message.
std::string ListSome(std::span<const std::string> items);
std::string ListMembers(std::span<const Member> members);

// A member's name for a message: in quotes, and cut if it is long.
std::string Quoted(const std::string& name);

// `status` with "CONTEXT: " before its message.
absl::Status InContext(const std::string& context, const absl::Status& status);

}  // namespace adaptpool

#endif  // ADAPTPOOL_FORMATS_TENSOR_FILE_H_
