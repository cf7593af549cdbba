package adaptpool_test

import (
	"context"
	"errors"
	"image"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	adaptpool "adaptpool/client/go"
)

var small = adaptpool.Tensor[float32]{Shape: []int{1, 2, 2}, Data: []float32{1, 8, 4, 2}}

func checkTensor[T adaptpool.Element](t *testing.T, got adaptpool.AnyTensor, shape []int, data ...T) {
	t.Helper()
	if want := (adaptpool.Tensor[T]{Shape: shape, Data: data}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheGenericFunctionsKeepTheElementType(t *testing.T) {
	client := newClient(t)
	y, i, err := adaptpool.AdaptiveMaxPoolWithIndices(t.Context(), client, small, adaptpool.KeepSize, 1)
	checkError(t, err, nil)
	checkTensor[float32](t, y, []int{1, 2, 1}, 8, 4)
	checkTensor[int64](t, i, []int{1, 2, 1}, 1, 2)
	y, err = adaptpool.AdaptiveAvgPool(t.Context(), client, small, 1)
	checkError(t, err, nil)
	checkTensor[float32](t, y, []int{1, 2, 1}, 4.5, 3)
}

func TestChannelsLastKeepsTheLastAxis(t *testing.T) {
	specs := []adaptpool.Spec{{Reduction: adaptpool.Max, Kernel: []int{2}, ChannelsLast: true}}
	results, err := newClient(t).Pool(t.Context(), adaptpool.Request{Input: small, Specs: specs})
	checkError(t, err, nil)
	checkTensor[float32](t, results[0].Output, []int{1, 1, 2}, 4, 8)
}

func TestAStreamGivesTheCountsOfSpans(t *testing.T) {
	x := adaptpool.Tensor[uint8]{Shape: []int{5 << 20, 1}, Data: make([]uint8, 5<<20)}
	x.Data[3], x.Data[9] = 7, 8
	spec := adaptpool.Spec{
		Reduction: adaptpool.Max, Spans: [][]adaptpool.Span{{{Start: 2, End: 5 << 20}, {Start: 0, End: 4}}},
		ChannelsLast: true, Ignore: 0, MinCount: 2, ReturnIndices: true, ReturnCounts: true,
	}
	results, err := newClient(t).Pool(t.Context(), adaptpool.Request{Input: x, Specs: []adaptpool.Spec{spec}})
	checkError(t, err, nil)
	checkTensor[uint8](t, results[0].Output, []int{2, 1}, 8, 0)
	checkTensor[int64](t, results[0].Indices, []int{2, 1}, 9, -1)
	checkTensor[int64](t, results[0].Counts, []int{2, 1}, 2, 1)
}

func TestAWrongRequestIsInvalidArgument(t *testing.T) {
	client, one, huge := newClient(t), 1, math.MaxInt
	large := make([]uint8, 8<<20)
	for _, c := range []struct {
		input    adaptpool.AnyTensor
		spec     adaptpool.Spec
		mentions string
	}{
		{nil, adaptpool.Spec{}, "input"},
		{adaptpool.Tensor[uint8]{Shape: []int{3}, Data: large[:2]}, adaptpool.Spec{}, "input"},
		{adaptpool.Tensor[uint8]{Shape: []int{3}, Data: large}, adaptpool.Spec{}, "input"},
		{adaptpool.Tensor[uint8]{Shape: []int{9 << 20}, Data: large}, adaptpool.Spec{}, "input"},
		{small, adaptpool.Spec{Axis: &huge}, "axis"},
		{small, adaptpool.Spec{Ignore: adaptpool.Float16(1)}, "ignore"},
		{small, adaptpool.Spec{CountPadding: true, NoCountPadding: true}, "NoCountPadding"},
		{small, adaptpool.Spec{Axis: &one, ChannelsLast: true}, "ChannelsLast"},
	} {
		c.spec.Reduction, c.spec.OutputSize = adaptpool.Max, []int{1}
		_, err := client.Pool(t.Context(), adaptpool.Request{Input: c.input, Specs: []adaptpool.Spec{c.spec}})
		checkError(t, err, &errorCase{codes.InvalidArgument, c.mentions})
	}
}

func TestAnEndedContextGivesItsOwnError(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	for _, ctx := range []context.Context{cancelled, expired} {
		if _, err := adaptpool.AdaptiveMaxPool(ctx, newClient(t), small, 1); !errors.Is(err, ctx.Err()) {
			t.Errorf("got %v, want %v", err, ctx.Err())
		}
	}
}

func TestGoroutinesShareAClient(t *testing.T) {
	client := newClient(t)
	var group sync.WaitGroup
	for value := range int64(8) {
		group.Go(func() {
			length := int(value)<<18 + 1
			x := adaptpool.Tensor[int64]{Shape: []int{length}, Data: slices.Repeat([]int64{value}, length)}
			y, err := adaptpool.AdaptiveMaxPool(t.Context(), client, x, 1)
			if err != nil {
				t.Error(err)
			}
			checkTensor(t, y, []int{1}, value)
		})
	}
	group.Wait()
}

func TestAClosedClientDoesNotRetry(t *testing.T) {
	client := newClient(t)
	checkError(t, client.Close(), nil)
	_, err := client.GetInfo(t.Context())
	checkError(t, err, &errorCase{codes.Canceled, "closing"})
}

func TestAnIntegerMayBeIgnored(t *testing.T) {
	specs := []adaptpool.Spec{{Reduction: adaptpool.Sum, OutputSize: []int{1, 1}, Ignore: 8}}
	results, err := newClient(t).Pool(t.Context(), adaptpool.Request{Input: small, Specs: specs})
	checkError(t, err, nil)
	checkTensor[float32](t, results[0].Output, []int{1, 1, 1}, 7)
}

func TestAMaskThatNoMessageHoldsIsRefusedWithTheWayOut(t *testing.T) {
	x := adaptpool.Tensor[uint8]{Shape: []int{65 << 20}, Data: make([]uint8, 65<<20)}
	specs := []adaptpool.Spec{{Reduction: adaptpool.Max, OutputSize: []int{1}, Mask: x}}
	_, err := newClient(t).Pool(t.Context(), adaptpool.Request{Input: x, Specs: specs})
	checkError(t, err, &errorCase{codes.ResourceExhausted, "by ignore"})
}

func TestAnImageIsPooledToAnImage(t *testing.T) {
	client := newClient(t)
	rgba := image.NewRGBA(image.Rect(0, 0, 2, 2))
	copy(rgba.Pix, []uint8{0, 10, 255, 255, 3, 20, 0, 20, 1, 1, 1, 1, 9, 9, 9, 9})
	gray := &image.Gray{Pix: []uint8{4, 6}, Stride: 2, Rect: image.Rect(0, 0, 2, 1)}
	for _, c := range []struct {
		input     image.Image
		reduction adaptpool.Reduction
		want      []uint8
	}{
		{rgba, adaptpool.Avg, []uint8{2, 15, 128, 138, 5, 5, 5, 5}},
		{rgba, adaptpool.Median, []uint8{0, 10, 0, 20, 1, 1, 1, 1}},
		{rgba, adaptpool.Max, []uint8{3, 20, 255, 255, 9, 9, 9, 9}},
		{rgba.SubImage(image.Rect(1, 0, 2, 2)), adaptpool.Min, []uint8{3, 20, 0, 20, 9, 9, 9, 9}},
		{rgba.SubImage(image.Rect(0, 0, 2, 1)), adaptpool.Min, []uint8{0, 10, 0, 20, 0, 10, 0, 20}},
		{gray, adaptpool.Avg, []uint8{5, 5, 5, 255, 5, 5, 5, 255}},
	} {
		got, err := adaptpool.PoolImage(t.Context(), client, c.input, c.reduction, image.Pt(1, 2))
		checkError(t, err, nil)
		if want := (&image.RGBA{Pix: c.want, Stride: 4, Rect: image.Rect(0, 0, 1, 2)}); !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	_, err := adaptpool.PoolImage(t.Context(), client, rgba, adaptpool.Sum, image.Pt(1, 1))
	checkError(t, err, &errorCase{codes.InvalidArgument, "sum"})
}

func TestWrongMetadataIsRefusedWithoutBeingShown(t *testing.T) {
	for key, value := range map[string]string{"a": "secret\n", "a: secret": "", "Grpc-Timeout": "secret"} {
		_, err := adaptpool.NewClient(os.Getenv("ADAPTPOOL_SERVER"), adaptpool.WithMetadata(map[string]string{key: value}))
		if err == nil || !strings.Contains(err.Error(), "metadata") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gives %v", key, err)
		}
	}
}

func TestAGatewayMayPassOnGRPCsOwnMetadata(t *testing.T) {
	tracing := adaptpool.WithMetadata(map[string]string{"grpc-trace-bin": "\x00"})
	client, err := adaptpool.NewClient(os.Getenv("ADAPTPOOL_SERVER"), tracing)
	checkError(t, err, nil)
	defer client.Close()
	_, err = client.GetInfo(metadata.AppendToOutgoingContext(t.Context(), "grpc-accept-encoding", "gzip"))
	checkError(t, err, nil)
}
