package adaptpool

import (
	"context"
	"math"

	"google.golang.org/grpc/codes"
)

// AdaptiveMaxPool pools the last axes of input to outputSize, as PyTorch's adaptive_max_pool does.
func AdaptiveMaxPool[T Element](
	ctx context.Context, c *Client, input Tensor[T], outputSize ...int,
) (Tensor[T], error) {
	output, _, err := poolOne(ctx, c, input, Spec{Reduction: Max, OutputSize: outputSize})
	return output, err
}

// AdaptiveMaxPoolWithIndices also returns each maximum's position inside the pooled axes.
func AdaptiveMaxPoolWithIndices[T Element](
	ctx context.Context, c *Client, input Tensor[T], outputSize ...int,
) (Tensor[T], Tensor[int64], error) {
	return poolOne(ctx, c, input, Spec{Reduction: Max, OutputSize: outputSize, ReturnIndices: true})
}

// AdaptiveAvgPool pools the last axes of input to outputSize, as PyTorch's adaptive_avg_pool does.
// For integers, whose average has another type, use [Client.Pool].
func AdaptiveAvgPool[T Float](
	ctx context.Context, c *Client, input Tensor[T], outputSize ...int,
) (Tensor[T], error) {
	output, _, err := poolOne(ctx, c, input, Spec{Reduction: Avg, OutputSize: outputSize})
	return output, err
}

// MaxPool pools the last axes of input in blocks of kernel, as PyTorch's max_pool does by default.
// For a stride, padding or dilation, use [Client.Pool].
func MaxPool[T Element](ctx context.Context, c *Client, input Tensor[T], kernel ...int) (Tensor[T], error) {
	output, _, err := poolOne(ctx, c, input, Spec{Reduction: Max, Kernel: kernel})
	return output, err
}

// AvgPool is [MaxPool] for PyTorch's avg_pool. A mean of integers is rounded to nearest even.
func AvgPool[T Element](ctx context.Context, c *Client, input Tensor[T], kernel ...int) (Tensor[T], error) {
	output, _, err := poolOne(ctx, c, input, Spec{Reduction: Avg, Kernel: kernel, OutputDtype: DtypeOf[T]()})
	return output, err
}

func poolOne[T Element](
	ctx context.Context, c *Client, input Tensor[T], spec Spec,
) (output Tensor[T], indices Tensor[int64], err error) {
	results, err := c.Pool(ctx, Request{Input: input, Specs: []Spec{spec}})
	if err != nil {
		return output, indices, err
	}
	output, ok := results[0].Output.(Tensor[T])
	if !ok {
		return output, indices, errorf(codes.Internal, "the reply holds a %T", results[0].Output)
	}
	indices, _ = results[0].Indices.(Tensor[int64])
	return output, indices, nil
}

// SegmentPool reduces the K segments of one axis that K + 1 offsets bound, or with nil offsets those
// of spec.Spans. The axis is 0 unless spec picks another. An empty segment gives 0 at the index -1.
func (c *Client) SegmentPool(ctx context.Context, input Input, offsets []int, spec Spec) (Result, error) {
	if (len(offsets) == 0) == (spec.Spans == nil) {
		return Result{}, errorf(codes.InvalidArgument, "SegmentPool takes either offsets or spec.Spans")
	}
	if spec.Axis == nil && !spec.ChannelsLast {
		spec.Axis = new(int)
	}
	if spec.Spans == nil {
		spans, err := spansBetween(offsets, segmentedLength(input, spec))
		if err != nil {
			return Result{}, err
		}
		spec.Spans = [][]Span{spans}
	}
	results, err := c.Pool(ctx, Request{Input: input, Specs: []Spec{spec}})
	if err != nil {
		return Result{}, err
	}
	return results[0], nil
}

// segmentedLength returns the length of the one axis that spec pools, as far as that is known here.
func segmentedLength(input Input, spec Spec) int {
	shape, axis := toInts(tensorIn(input).GetShape()), -2
	if spec.Axis != nil {
		axis = *spec.Axis
	}
	if axis < -len(shape) || axis >= len(shape) {
		return math.MaxInt
	}
	return shape[(axis+len(shape))%len(shape)]
}

func spansBetween(offsets []int, length int) ([]Span, error) {
	spans, start := make([]Span, len(offsets)), 0
	for i, end := range offsets {
		if end < start {
			return nil, errorf(codes.InvalidArgument, "offsets[%d] is %d, but must be at least %d", i, end, start)
		}
		if end > length {
			return nil, errorf(codes.InvalidArgument, "offsets[%d] is %d, but the axis's length is %d", i, end, length)
		}
		spans[i], start = Span{start, end}, end
	}
	return spans[1:], nil
}
