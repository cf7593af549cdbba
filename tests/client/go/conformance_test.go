// Package adaptpool_test runs the Go client against the server at $ADAPTPOOL_SERVER.
package adaptpool_test

import (
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	adaptpool "adaptpool/client/go"
	"adaptpool/client/go/adaptpoolv1"
)

func newClient(t *testing.T) *adaptpool.Client {
	client, err := adaptpool.NewClient(os.Getenv("ADAPTPOOL_SERVER"))
	if err != nil {
		t.Fatal("set ADAPTPOOL_SERVER to a running server: ", err)
	}
	t.Cleanup(func() { client.Close() })
	return client
}

func checkError(t *testing.T, err error, want *errorCase) {
	t.Helper()
	if want == nil && err != nil {
		t.Fatal(err)
	}
	if want != nil && (status.Code(err) != want.Code || !strings.Contains(err.Error(), want.Mentions)) {
		t.Fatalf("got %v (%v), want %v", err, status.Code(err), *want)
	}
}

func (c poolCase) check(t *testing.T, results []adaptpool.Result, err error) {
	checkError(t, err, c.Error)
	if len(results) != len(c.Results) {
		t.Fatalf("got %d results, want %d", len(results), len(c.Results))
	}
	for i, want := range c.Results {
		checkError(t, want.Output.build().compare(results[i].Output, c.Tolerance), nil)
		checkOptional(t, results[i].Indices, want.Indices)
		checkOptional(t, results[i].Counts, want.Counts)
	}
}

func checkOptional(t *testing.T, got adaptpool.AnyTensor, want *tensorCase) {
	t.Helper()
	if want != nil {
		checkError(t, want.build().compare(got, 0), nil)
	} else if got != nil {
		t.Errorf("got %v, want no tensor", got)
	}
}

func TestPool(t *testing.T) {
	client := newClient(t)
	for _, c := range readCases[poolCase](t, "pool.json") {
		t.Run(c.Name, func(t *testing.T) {
			results, err := client.Pool(t.Context(), c.request())
			c.check(t, results, err)
		})
	}
}

func TestEachItemOfABatchHasItsOwnOutcome(t *testing.T) {
	cases := readCases[poolCase](t, "pool.json")
	var requests []adaptpool.Request
	for _, c := range cases {
		requests = append(requests, c.request())
	}
	outcomes, err := newClient(t).PoolBatch(t.Context(), requests)
	checkError(t, err, nil)
	for i, c := range cases {
		t.Run(c.Name, func(t *testing.T) { c.check(t, outcomes[i].Results, outcomes[i].Err) })
	}
}

type explainCase struct {
	Name       string
	InputSize  []int `json:"input_size"`
	OutputSize sizes `json:"output_size"`
	Axes       []struct {
		Windows   [][2]int64
		Truncated bool
		Fixed     *adaptpoolv1.FixedPool
		Recipe    *adaptpoolv1.Recipe
	}
	Error *errorCase
}

func TestExplain(t *testing.T) {
	client := newClient(t)
	for _, c := range readCases[explainCase](t, "explain.json") {
		t.Run(c.Name, func(t *testing.T) {
			axes, err := client.Explain(t.Context(), c.InputSize, c.OutputSize.ints())
			checkError(t, err, c.Error)
			for i, axis := range c.Axes {
				want := &adaptpool.AxisExplanation{
					InputSize: int64(c.InputSize[i]), OutputSize: int64(len(axis.Windows)),
					Truncated: axis.Truncated, Fixed: axis.Fixed, Recipe: axis.Recipe,
				}
				for _, window := range axis.Windows {
					want.Windows = append(want.Windows, &adaptpoolv1.Window{Start: window[0], End: window[1]})
				}
				if !proto.Equal(axes[i], want) {
					t.Errorf("axis %d is %v, want %v", i, axes[i], want)
				}
			}
		})
	}
}
