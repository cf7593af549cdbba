package adaptpool_test

// The tests with Shared in their names need a "unix:" server with its $METRICS_ADDRESS, and a
// $TCP_SERVER to compare it with.

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	adaptpool "adaptpool/client/go"
)

const (
	sharedCalls = `adaptpool_calls_total{code="OK",method="SharedMemory"}`
	regions     = "adaptpool_shared_regions"
)

func metric(t *testing.T, series string) (value int) {
	response, err := http.Get("http://" + os.Getenv("METRICS_ADDRESS") + "/metrics")
	checkError(t, err, nil)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	checkError(t, err, nil)
	_, rest, _ := strings.Cut(string(page), "\n"+series+" ")
	fmt.Sscan(rest, &value)
	return value
}

func awaitRegions(t *testing.T, want int) {
	t.Helper()
	for giveUp := time.Now().Add(time.Minute); metric(t, regions) != want; time.Sleep(time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("the server has %d regions, want %d", metric(t, regions), want)
		}
	}
}

func mappings(t *testing.T) int {
	maps, err := os.ReadFile("/proc/self/maps")
	checkError(t, err, nil)
	return bytes.Count(maps, []byte("memfd:adaptpool"))
}

func sharedCopy[T adaptpool.Element](t *testing.T, client *adaptpool.Client, x adaptpool.Tensor[T]) *adaptpool.SharedTensor[T] {
	shared, err := adaptpool.Empty[T](client, x.Shape...)
	checkError(t, err, nil)
	t.Cleanup(func() { checkError(t, shared.Close(), nil) })
	copy(shared.Data, x.Data)
	return shared
}

func (b built[T]) shared(t *testing.T, client *adaptpool.Client) adaptpool.AnyTensor {
	return sharedCopy(t, client, adaptpool.Tensor[T](b))
}

// exactly tells NaNs and zeros apart by their bits.
func exactly(results []adaptpool.Result, err error) string {
	text := bytes.NewBufferString(fmt.Sprint(err))
	for _, result := range results {
		for _, tensor := range []adaptpool.AnyTensor{result.Output, result.Indices, result.Counts} {
			if tensor != nil {
				fields := reflect.ValueOf(tensor)
				fmt.Fprintf(text, "%T %v", tensor, fields.FieldByName("Shape"))
				binary.Write(text, binary.LittleEndian, fields.FieldByName("Data").Interface())
			}
		}
	}
	return text.String()
}

func TestSharedMemoryGivesTheSocketsVeryBytes(t *testing.T) {
	client := newClient(t)
	remote, err := adaptpool.NewClient(os.Getenv("TCP_SERVER"))
	checkError(t, err, nil)
	defer remote.Close()
	for _, c := range readCases[poolCase](t, "pool.json") {
		t.Run(c.Name, func(t *testing.T) {
			request, before := c.request(), metric(t, sharedCalls)
			want := exactly(remote.Pool(t.Context(), request))
			for _, request.Input = range []adaptpool.Input{request.Input, c.Input.build().shared(t, client)} {
				if got := exactly(client.Pool(t.Context(), request)); got != want {
					t.Errorf("a %T gives %.200q, want %.200q", request.Input, got, want)
				}
			}
			if calls := metric(t, sharedCalls) - before; c.Error == nil && calls != 2 {
				t.Errorf("%d calls went through shared memory, want 2", calls)
			}
		})
	}
}

func TestAPartOfASharedTensorIsReadInPlace(t *testing.T) {
	awaitRegions(t, 0)
	client := newClient(t)
	part := adaptpool.Tensor[float32]{Shape: []int{2}, Data: sharedCopy(t, client, small).Data[2:]}
	y, err := adaptpool.AdaptiveAvgPool(t.Context(), client, part, 1)
	checkError(t, err, nil)
	checkTensor[float32](t, y, []int{1}, 3)
	awaitRegions(t, 2)
}

func TestResultsOutliveTheSharedMemoryAndNoneOfItIsLeft(t *testing.T) {
	client := newClient(t)
	x := sharedCopy(t, client, small)
	first, err := adaptpool.AdaptiveMaxPool(t.Context(), client, x.Tensor, 1, 1)
	checkError(t, err, nil)
	x.Data[0] = 9
	second, err := adaptpool.AdaptiveMaxPool(t.Context(), client, x.Tensor, 1, 1)
	checkError(t, errors.Join(err, client.Close()), nil)
	awaitRegions(t, 0)
	checkTensor[float32](t, x.Tensor, small.Shape, 9, 8, 4, 2)
	checkError(t, x.Close(), nil)
	checkTensor[float32](t, first, []int{1, 1, 1}, 8)
	checkTensor[float32](t, second, []int{1, 1, 1}, 9)
	if left := mappings(t); left != 0 {
		t.Errorf("%d mappings are left", left)
	}
}

func TestSharedCallsThatAreCancelledSpoilNoOther(t *testing.T) {
	client := newClient(t)
	var group sync.WaitGroup
	for value := range int32(40) {
		x := adaptpool.Tensor[int32]{Shape: []int{1 << 17}, Data: slices.Repeat([]int32{value}, 1<<17)}
		if value%2 == 0 {
			x = sharedCopy(t, client, x).Tensor
		}
		group.Go(func() {
			for _, patience := range []time.Duration{time.Minute, time.Duration(value) * 100 * time.Microsecond, time.Minute} {
				ctx, cancel := context.WithCancel(t.Context())
				defer time.AfterFunc(patience, cancel).Stop()
				y, err := adaptpool.AdaptiveMaxPool(ctx, client, x, adaptpool.KeepSize)
				if !slices.Equal(y.Data, x.Data) && (patience == time.Minute || !errors.Is(err, context.Canceled)) {
					t.Errorf("the result of %d is wrong: %v", value, err)
				}
			}
		})
	}
	group.Wait()
	checkError(t, client.Close(), nil)
	awaitRegions(t, 0)
	if left := mappings(t); left != 20 {
		t.Errorf("%d mappings are left, want the 20 tensors'", left)
	}
}

func TestEmptyWorksOnAnyTargetAndRefusesAWrongShape(t *testing.T) {
	client := newClient(t)
	y, err := adaptpool.AdaptiveMaxPool(t.Context(), client, sharedCopy(t, client, small).Tensor, 1)
	checkError(t, err, nil)
	checkTensor[float32](t, y, []int{1, 2, 1}, 8, 4)
	for _, shape := range [][]int{{-1, -1}, {1 << 30, 1 << 30, 1 << 30}} {
		_, err = adaptpool.Empty[uint8](client, shape...)
		checkError(t, err, &errorCase{codes.InvalidArgument, "shape"})
	}
}
