package adaptpool_test

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"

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
