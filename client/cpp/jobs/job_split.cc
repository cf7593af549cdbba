#include "client/cpp/jobs/job_split.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "adaptpool/status_macros.h"
#include "proto/codec/limits.h"

namespace adaptpool::client {
namespace {

// Only for axes of a valid, non-empty tensor, whose product cannot overflow.
int64_t CountElements(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

// Whether a mask or weights are those of axis 0 and the pooled axes, and not of every axis.
bool IsPerItem(const TensorView& cells, const Plan& plan) {
  const auto rank = std::ssize(cells.info.shape);
  return rank > plan.pooled_axes() && rank < std::ssize(plan.input().shape);
}

// How many leading axes can be taken as one without repeating a mask or weights: those vary along
// all of them, or along none.
int JoinableAxes(const TensorView& cells, const Plan& plan) {
  const std::span shape(cells.info.shape);
  if (std::ssize(shape) == plan.pooled_axes()) return kMaxRank;
  if (IsPerItem(cells, plan)) return shape[0] > 1 ? 1 : kMaxRank;
  for (int axes = 1; axes < plan.first_axis(); ++axes) {
    const int64_t own = CountElements(shape.first(axes + 1));
    if (own != 1 && own != CountElements(std::span(plan.input().shape).first(axes + 1)))
      return axes;
  }
  return kMaxRank;
}

// Takes `outer_axes` joinable axes as one, and keeps `rows` along it.
void CutCells(TensorView& cells, const Plan& plan, int outer_axes, Window rows) {
  std::vector<int64_t>& shape = cells.info.shape;
  if (std::ssize(shape) == plan.pooled_axes()) return;
  if (!IsPerItem(cells, plan)) {
    shape[0] = CountElements(std::span(shape).first(outer_axes));
    shape.erase(shape.begin() + 1, shape.begin() + outer_axes);
    if (shape[0] == 1) return;
  } else if (shape[0] == 1) {
    shape.erase(shape.begin());
    return;
  }
  const int64_t row_bytes = std::ssize(cells.data) / shape[0];
  shape[0] = rows.end - rows.start;
  cells.data = cells.data.subspan(rows.start * row_bytes, shape[0] * row_bytes);
}

void CutMaskAndWeights(Spec& spec, const Plan& plan, int outer_axes, Window rows) {
  if (spec.mask) CutCells(spec.mask->tensor, plan, outer_axes, rows);
  if (spec.weights) CutCells(spec.weights->tensor, plan, outer_axes, rows);
}

// The leading axes that every spec keeps. Regions pick from all of axis 0, so they keep none.
int SharedOuterAxes(const JobPart& part) {
  int axes = kMaxRank;
  for (size_t i = 0; i < part.plans.size(); ++i) {
    const Spec& spec = part.specs[i];
    axes = std::min(axes, spec.regions ? 0 : part.plans[i].first_axis());
    if (spec.mask) axes = std::min(axes, JoinableAxes(spec.mask->tensor, part.plans[i]));
    if (spec.weights) axes = std::min(axes, JoinableAxes(spec.weights->tensor, part.plans[i]));
  }
  return axes;
}

// The shared outer axes, taken as one, count rows.
int64_t CountRows(const JobPart& part) {
  return CountElements(std::span(part.input().shape).first(SharedOuterAxes(part)));
}

absl::StatusOr<JobPart> TakeRows(const JobPart& whole, int64_t begin, int64_t end) {
  const int outer_axes = SharedOuterAxes(whole);
  const int64_t rows = CountRows(whole);
  TensorInfo input = whole.input();
  const int64_t rows_per_item = rows / input.shape[0];
  input.shape.erase(input.shape.begin() + 1, input.shape.begin() + outer_axes);
  input.shape[0] = end - begin;

  std::vector<Spec> specs = whole.specs;
  for (size_t i = 0; i < specs.size(); ++i) {
    specs[i].axis = whole.plans[i].first_axis() - (outer_axes - 1);
    CutMaskAndWeights(specs[i], whole.plans[i], outer_axes, {begin, end});
    if (!specs[i].lengths) continue;
    std::vector<int64_t> lengths(end - begin);
    for (int64_t row = begin; row < end; ++row) {
      lengths[row - begin] = (*specs[i].lengths)[row / rows_per_item];
    }
    specs[i].lengths = std::move(lengths);
  }

  ADAPTPOOL_ASSIGN_OR_RETURN(JobPart part, JobPart::Create(input, std::move(specs)));
  part.input_offset = whole.input_offset + begin * (whole.input_bytes / rows);
  part.first_result = whole.first_result;
  for (size_t i = 0; i < part.plans.size(); ++i) {
    const int64_t row_elements = CountElements(std::span(part.plans[i].output().shape).subspan(1));
    part.output_offsets.push_back(whole.output_offset(i) + begin * row_elements);
  }
  return part;
}

absl::StatusOr<JobPart> TakeSpecs(const JobPart& whole, int64_t begin, int64_t end) {
  JobPart part = {.specs = {whole.specs.begin() + begin, whole.specs.begin() + end},
                  .plans = {whole.plans.begin() + begin, whole.plans.begin() + end},
                  .input_offset = whole.input_offset,
                  .input_bytes = whole.input_bytes,
                  .first_result = whole.first_result + begin};
  for (int64_t i = begin; i < end; ++i) part.output_offsets.push_back(whole.output_offset(i));
  return part;
}

// Of a part with one spec. Its input shrinks to the items that its boxes lie in.
absl::StatusOr<JobPart> TakeRegions(const JobPart& whole, int64_t begin, int64_t end) {
  std::vector<Spec> specs = whole.specs;
  std::vector<Region>& boxes = *specs.front().regions;
  boxes = std::vector(boxes.begin() + begin, boxes.begin() + end);
  const auto [first, last] = std::ranges::minmax(boxes, {}, &Region::batch);
  for (Region& box : boxes) box.batch -= first.batch;
  TensorInfo input = whole.input();
  input.shape[0] = last.batch - first.batch + 1;
  CutMaskAndWeights(specs.front(), whole.plans.front(), 1, {first.batch, last.batch + 1});

  ADAPTPOOL_ASSIGN_OR_RETURN(JobPart part, JobPart::Create(input, std::move(specs)));
  part.input_offset =
      whole.input_offset + first.batch * (whole.input_bytes / whole.input().shape[0]);
  part.first_result = whole.first_result;
  const int64_t box_elements = CountElements(std::span(part.plans[0].output().shape).subspan(1));
  part.output_offsets = {whole.output_offset(0) + begin * box_elements};
  return part;
}

absl::StatusOr<std::vector<JobPart>> TakeHalves(const JobPart& whole, int64_t count,
                                                absl::StatusOr<JobPart> (*take)(const JobPart&,
                                                                                int64_t, int64_t)) {
  std::vector<JobPart> halves(2);
  ADAPTPOOL_ASSIGN_OR_RETURN(halves[0], take(whole, 0, count / 2));
  ADAPTPOOL_ASSIGN_OR_RETURN(halves[1], take(whole, count / 2, count));
  return halves;
}

}  // namespace

absl::StatusOr<JobPart> JobPart::Create(const TensorInfo& input, std::vector<Spec> specs) {
  JobPart part = {.specs = std::move(specs)};
  ADAPTPOOL_ASSIGN_OR_RETURN(part.plans, CreatePlans(input, part.specs));
  ADAPTPOOL_ASSIGN_OR_RETURN(part.input_bytes, ByteSize(input));
  return part;
}

absl::StatusOr<std::vector<JobPart>> Halve(const JobPart& part) {
  const int64_t specs = std::ssize(part.specs);
  const int64_t rows = part.input_bytes > 0 ? CountRows(part) : 0;
  if (rows > 1 && specs <= wire::kMaxSpecs) return TakeHalves(part, rows, TakeRows);
  if (specs > 1) return TakeHalves(part, specs, TakeSpecs);
  const Spec& spec = part.specs.front();
  if (spec.regions && spec.regions->size() > 1) {
    return TakeHalves(part, std::ssize(*spec.regions), TakeRegions);
  }
  return std::vector<JobPart>();
}

}  // namespace adaptpool::client
