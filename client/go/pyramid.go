package adaptpool

import (
	"cmp"
	"context"
	"math"
	"slices"

	"google.golang.org/grpc/codes"
)

const (
	mostLevels = 64
	// No axis is longer, so a larger kernel would give the same.
	longestKernel = min(1<<40, math.MaxInt)
)

// PyramidSpec describes ever coarser copies of an image or a volume.
type PyramidSpec struct {
	Reduction Reduction
	// Factors has what a level shrinks each axis by. Those above 1 lie within three neighbouring axes.
	Factors []int
	Levels  int
	// These are as in [Spec], but by default only a Sum changes the element type. An Avg of a [File]
	// must set OutputDtype.
	Ignore      any
	OutputDtype Dtype
}

// Pyramid returns the levels from 1 on, and sends the input once. Level n of an Avg, Sum, Max or Min is
// one pool of the input in blocks of Factors to the power n, so a mean is rounded once. A level of a
// Mode or Median is made from the level before. A block at an edge may be short.
func (c *Client) Pyramid(ctx context.Context, input Input, pyramid PyramidSpec) ([]AnyTensor, error) {
	specs, err := pyramid.specsFor(input)
	if err != nil {
		return nil, err
	}
	if pyramid.Reduction == Mode || pyramid.Reduction == Median {
		specs = specs[:1]
	}
	var levels []AnyTensor
	for len(levels) < pyramid.Levels {
		results, err := c.Pool(ctx, Request{Input: input, Specs: specs})
		if err != nil {
			return nil, err
		}
		// Only now is a File's rank known.
		if _, err := pyramid.specsFor(results[0].Output); err != nil {
			return nil, err
		}
		for _, result := range results {
			levels, input = append(levels, result.Output), result.Output
		}
	}
	return levels, nil
}

// specsFor returns the specs that make each level from the input.
func (p PyramidSpec) specsFor(input Input) ([]Spec, error) {
	tensor, factors := tensorIn(input), p.Factors
	for len(factors) > 0 && factors[0] == 1 {
		factors = factors[1:]
	}
	axis := -len(factors)
	for len(factors) > 0 && factors[len(factors)-1] == 1 {
		factors = factors[:len(factors)-1]
	}
	switch {
	case len(factors) == 0 || len(factors) > 3 || slices.Min(factors) < 1 ||
		tensor != nil && len(tensor.Shape) != len(p.Factors):
		return nil, errorf(codes.InvalidArgument, "factors is %v, but the input needs one of at least 1 for "+
			"each of its axes, of which 1 to 3 neighbours are above 1", p.Factors)
	case p.Levels < 1 || p.Levels > mostLevels:
		return nil, errorf(codes.InvalidArgument, "levels is %d, but must be from 1 to %d", p.Levels, mostLevels)
	case p.Reduction == Avg && p.OutputDtype == 0 && tensor == nil:
		return nil, errorf(codes.InvalidArgument, "output_dtype is not set, but a File's own is not known here")
	}
	spec := Spec{Reduction: p.Reduction, Axis: &axis, CeilMode: true, Ignore: p.Ignore, OutputDtype: p.OutputDtype}
	if p.Reduction == Avg {
		spec.OutputDtype = cmp.Or(p.OutputDtype, tensor.GetDtype())
	}
	specs := slices.Repeat([]Spec{spec}, p.Levels)
	for _, factor := range factors {
		kernel := 1.0
		for i := range specs {
			kernel = min(kernel*float64(factor), longestKernel)
			specs[i].Kernel = append(specs[i].Kernel, int(kernel))
		}
	}
	return specs, nil
}
