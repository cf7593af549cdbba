#include "client/cli/batch/member_selection.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "adaptpool/spec_fields.h"
#include "adaptpool/status_macros.h"
#include "client/cli/disk/output_record.h"

namespace adaptpool::cli {
namespace {

size_t MostPooledAxes(const PoolSettings& settings) {
  int axes = 0;
  for (const Spec& spec : settings.specs) axes = std::max(axes, CountPooledAxes(spec));
  return axes;
}

// Ids, masks, boxes and class maps lie beside features, and pooling them gives plausible nonsense.
// They differ from the features in rank or in kind of dtype.
absl::Status CheckAlike(std::span<const Member> members, std::span<const size_t> candidates) {
  const Member& first = members[candidates.front()];
  for (const size_t index : candidates) {
    const Member& other = members[index];
    std::string trouble;
    if (!other.dtype) {
      trouble = DescribeMember(other) + " cannot be pooled";
    } else if (other.shape.size() != first.shape.size() || other.boolean != first.boolean ||
               (other.dtype != first.dtype && !(IsFloat(*other.dtype) && IsFloat(*first.dtype)))) {
      trouble = absl::StrCat(Quoted(first.name), " and ", Quoted(other.name), " are not alike");
    } else {
      continue;
    }
    return absl::InvalidArgumentError(absl::StrCat(
        trouble, ", so pick the members to pool with --tensor; it has ", ListMembers(members)));
  }
  return absl::OkStatus();
}

// `subject` is what the message calls the member.
absl::Status CheckPoolable(const Member& member, const std::string& subject,
                           const PoolSettings& settings) {
  if (!member.dtype) {
    return absl::InvalidArgumentError(absl::StrCat(
        subject, " is ", member.kind, "; only floats, integers and bool can be pooled"));
  }
  if (member.opaque && !settings.bfloat16) {
    return absl::InvalidArgumentError(absl::StrCat(
        subject, " has an opaque 2-byte type; if that is bfloat16, pass --dtype bfloat16"));
  }
  return absl::OkStatus();
}

// Checks that the members which flags name are there, and sets the side members.
absl::Status FindNamedMembers(std::span<const Member> members, const PoolSettings& settings,
                              Selection& selection) {
  std::map<std::string, const Member*> by_name;
  for (const Member& member : members) by_name.emplace(member.name, &member);
  const auto find = [&](const std::string& flag,
                        const std::string& name) -> absl::StatusOr<const Member*> {
    if (const auto found = by_name.find(name); found != by_name.end()) return found->second;
    return absl::InvalidArgumentError(
        absl::StrCat(flag, " ", Quoted(name), " is not in it; it has ", ListMembers(members)));
  };
  for (const std::string& name : settings.tensors) {
    ADAPTPOOL_RETURN_IF_ERROR(find("--tensor", name).status());
  }
  for (const auto& [field, name] : settings.side_members) {
    ADAPTPOOL_ASSIGN_OR_RETURN(selection.side_members[field],
                               find(absl::StrCat("--", field, "-tensor"), name));
  }
  return absl::OkStatus();
}

absl::Status CheckNamesDistinct(std::span<const Member> members, std::span<const size_t> pooled,
                                const PoolSettings& settings) {
  std::map<std::string, const Member*> origins;
  for (size_t i = 0; i < members.size(); ++i) {
    const Member& member = members[i];
    const bool is_pooled = std::ranges::binary_search(pooled, i);
    if (!is_pooled && settings.joins()) continue;
    for (const std::string& name :
         is_pooled ? ResultNames(member.name, settings) : std::vector{member.name}) {
      if (const auto [other, is_new] = origins.emplace(name, &member); !is_new) {
        return absl::InvalidArgumentError(
            absl::StrCat("the members ", Quoted(other->second->name), " and ", Quoted(member.name),
                         " would both give an output named ", Quoted(name), "; rename one"));
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Selection> SelectFromArchive(std::span<const Member> members,
                                            const PoolSettings& settings) {
  Selection selection;
  ADAPTPOOL_RETURN_IF_ERROR(FindNamedMembers(members, settings, selection));
  const size_t axes = MostPooledAxes(settings);
  std::set<std::string> names;
  for (const Member& member : members) names.insert(member.name);
  std::vector<std::string> copied;
  std::vector<std::string> old_parts;
  for (size_t i = 0; i < members.size(); ++i) {
    const Member& member = members[i];
    const std::optional<std::string> output = WithoutTensorSuffix(member.name);
    const bool is_old_part = output && names.contains(*output);
    const bool is_side_input = std::ranges::any_of(
        selection.side_members, [&](const auto& side) { return side.second == &member; });
    if (settings.tensors.empty() ? member.shape.size() > axes && !is_old_part && !is_side_input
                                 : settings.tensors.contains(member.name)) {
      selection.pooled.push_back(i);
    } else {
      copied.push_back(DescribeMember(member));
      if (is_old_part) old_parts.push_back(Quoted(member.name));
    }
  }
  if (selection.pooled.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("nothing to pool: no tensor has ", axes + 1, " or more axes, and no ",
                     "--tensor picks one; it has ", ListSome(copied)));
  }
  if (settings.tensors.empty()) {
    ADAPTPOOL_RETURN_IF_ERROR(CheckAlike(members, selection.pooled));
  }
  for (const size_t i : selection.pooled) {
    ADAPTPOOL_RETURN_IF_ERROR(
        CheckPoolable(members[i], "member " + Quoted(members[i].name), settings));
  }
  ADAPTPOOL_RETURN_IF_ERROR(CheckNamesDistinct(members, selection.pooled, settings));
  if (settings.joins()) return selection;  // Nothing is copied.
  if (!copied.empty()) selection.notes.push_back("copied, not pooled: " + ListSome(copied));
  if (!old_parts.empty()) {
    selection.notes.push_back(
        "indices or counts from before, which are not about this run's results: " +
        ListSome(old_parts));
  }
  return selection;
}

}  // namespace

absl::StatusOr<Selection> SelectMembers(const TensorFile& file, bool archive,
                                        const PoolSettings& settings) {
  const std::span<const Member> members = file.members();
  Selection selection{.pooled = {0}};
  if (archive) {
    ADAPTPOOL_ASSIGN_OR_RETURN(selection, SelectFromArchive(members, settings));
  } else if (!settings.side_members.empty()) {
    return absl::InvalidArgumentError(absl::StrCat("a .npy file has no member ",
                                                   Quoted(settings.side_members.begin()->second),
                                                   "; if it is no input, pass --exclude"));
  } else {
    ADAPTPOOL_RETURN_IF_ERROR(CheckPoolable(members.front(), "this", settings));
  }
  if (settings.bfloat16 && std::ranges::any_of(selection.pooled, [&](size_t i) {
        return members[i].dtype == DType::kUInt16 || members[i].dtype == DType::kInt16;
      })) {
    selection.notes.emplace_back(
        "16-bit integers are pooled as integers; --dtype applies only to NumPy's opaque type V2");
  }
  return selection;
}

std::vector<std::string> ResultNames(const std::string& member, const PoolSettings& settings) {
  std::vector<std::string> names;
  for (size_t level = 0; level < settings.specs.size(); ++level) {
    for (const std::string& tensor : settings.TensorSuffixes()) {
      names.push_back(absl::StrCat(member, settings.LevelSuffix(level), tensor));
    }
  }
  return names;
}

}  // namespace adaptpool::cli
