package adaptpool_test

import (
	"testing"

	"google.golang.org/grpc/codes"

	adaptpool "adaptpool/client/go"
)

var tokens = adaptpool.Tensor[float32]{Shape: []int{6, 1}, Data: []float32{1, 5, 2, 3, 9, 4}}

func TestTheFixedPoolsKeepTheElementType(t *testing.T) {
	client, x := newClient(t), adaptpool.Tensor[uint8]{Shape: []int{5}, Data: []uint8{1, 2, 255, 254, 9}}
	y, err := adaptpool.MaxPool(t.Context(), client, x, 2)
	checkError(t, err, nil)
	checkTensor[uint8](t, y, []int{2}, 2, 255)
	y, err = adaptpool.AvgPool(t.Context(), client, x, 2)
	checkError(t, err, nil)
	checkTensor[uint8](t, y, []int{2}, 2, 254)
}

func TestSegmentsAreGivenByOffsetsOrSpans(t *testing.T) {
	client, spec := newClient(t), adaptpool.Spec{Reduction: adaptpool.Max, ReturnIndices: true}
	result, err := client.SegmentPool(t.Context(), tokens, []int{0, 4, 4, 6}, spec)
	checkError(t, err, nil)
	checkTensor[float32](t, result.Output, []int{3, 1}, 5, 0, 9)
	checkTensor[int64](t, result.Indices, []int{3, 1}, 1, -1, 4)
	spec.Spans = [][]adaptpool.Span{{{Start: 2, End: 4}, {Start: 0, End: 3}}}
	result, err = client.SegmentPool(t.Context(), tokens, nil, spec)
	checkError(t, err, nil)
	checkTensor[float32](t, result.Output, []int{2, 1}, 3, 5)
}

func TestAWrongOffsetIsNamedWithItsValue(t *testing.T) {
	client, last, absent := newClient(t), -1, 2
	for _, c := range []struct {
		offsets  []int
		axis     *int
		mentions string
	}{
		{[]int{0, 4, 3}, nil, "offsets[2] is 3"},
		{[]int{-1, 3}, nil, "offsets[0] is -1"},
		{[]int{0, 7}, nil, "offsets[1] is 7"},
		{[]int{0, 2}, &last, "offsets[1] is 2"},
		{[]int{0, 2}, &absent, "axis is 2"},
		{nil, nil, "either offsets or"},
	} {
		_, err := client.SegmentPool(t.Context(), tokens, c.offsets, adaptpool.Spec{Reduction: adaptpool.Sum, Axis: c.axis})
		checkError(t, err, &errorCase{codes.InvalidArgument, c.mentions})
	}
}

func TestThePyramidOfMeansIsRoundedOnce(t *testing.T) {
	x := adaptpool.Tensor[uint8]{Shape: []int{1, 5, 1}, Data: []uint8{0, 1, 1, 1, 9}}
	pyramid := adaptpool.PyramidSpec{Reduction: adaptpool.Avg, Factors: []int{1, 2, 1}, Levels: 64}
	levels, err := newClient(t).Pyramid(t.Context(), x, pyramid)
	checkError(t, err, nil)
	checkTensor[uint8](t, levels[0], []int{1, 3, 1}, 0, 1, 9)
	checkTensor[uint8](t, levels[1], []int{1, 2, 1}, 1, 9)
	checkTensor[uint8](t, levels[63], []int{1, 1, 1}, 2)
}

func TestALevelOfModesIsMadeFromTheOneBefore(t *testing.T) {
	x := adaptpool.Tensor[int16]{Shape: []int{6}, Data: []int16{7, 7, 7, 2, 0, 5}}
	pyramid := adaptpool.PyramidSpec{Reduction: adaptpool.Mode, Factors: []int{2}, Levels: 2, Ignore: 0}
	levels, err := newClient(t).Pyramid(t.Context(), x, pyramid)
	checkError(t, err, nil)
	checkTensor[int16](t, levels[0], []int{3}, 7, 2, 5)
	checkTensor[int16](t, levels[1], []int{2}, 2, 5)
}

func TestAWrongPyramidIsInvalidArgument(t *testing.T) {
	client := newClient(t)
	for _, factors := range [][]int{nil, {2, 2}, {1, 1, 1}, {1, 0, 2}} {
		_, err := client.Pyramid(t.Context(), small, adaptpool.PyramidSpec{Reduction: adaptpool.Max, Factors: factors, Levels: 1})
		checkError(t, err, &errorCase{codes.InvalidArgument, "factors is"})
	}
	_, err := client.Pyramid(t.Context(), small, adaptpool.PyramidSpec{Reduction: adaptpool.Max, Factors: []int{1, 2, 2}})
	checkError(t, err, &errorCase{codes.InvalidArgument, "levels is 0"})
}
