package adaptpool_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	adaptpool "adaptpool/client/go"
)

// tests/client/languages/test_native_suites.py makes these files, and reads the server's log.

var halves = []adaptpool.Spec{{Reduction: adaptpool.Max, OutputSize: []int{2}}}

func TestASourcesFileStandsForATensor(t *testing.T) {
	client, file := newClient(t), adaptpool.File{Name: "data/two.npz", Member: "x"}
	info, err := client.GetInfo(t.Context())
	checkError(t, err, nil)
	if !slices.Equal(info.Sources, []string{"data"}) {
		t.Errorf("the sources are %v", info.Sources)
	}
	results, err := client.Pool(t.Context(), adaptpool.Request{Input: file, Specs: halves})
	checkError(t, err, nil)
	checkTensor[int16](t, results[0].Output, []int{2}, 5, 9)
	pyramid := adaptpool.PyramidSpec{Reduction: adaptpool.Median, Factors: []int{3}, Levels: 2}
	levels, err := client.Pyramid(t.Context(), file, pyramid)
	checkError(t, err, nil)
	checkTensor[int16](t, levels[1], []int{1}, 2)
	pyramid.Reduction = adaptpool.Avg
	_, err = client.Pyramid(t.Context(), file, pyramid)
	checkError(t, err, &errorCase{codes.InvalidArgument, "output_dtype"})
	pyramid.Reduction = adaptpool.Max
	_, err = client.Pyramid(t.Context(), adaptpool.File{Name: "data/row.npy"}, pyramid)
	checkError(t, err, &errorCase{codes.InvalidArgument, "factors"})
}

func TestASourcesBadFileFailsAlone(t *testing.T) {
	client := newClient(t)
	for name, want := range map[string]errorCase{
		"data/absent.npy": {codes.NotFound, ""},
		"data/cut.npy":    {codes.FailedPrecondition, ""},
		"data/\xff.npy":   {codes.InvalidArgument, "UTF-8"},
	} {
		requests := []adaptpool.Request{
			{Input: adaptpool.File{Name: name}, Specs: halves},
			{Input: adaptpool.File{Name: "data/x.npy"}, Specs: halves},
		}
		for count := 1; count <= 2; count++ {
			outcomes, err := client.PoolBatch(t.Context(), requests[:count])
			checkError(t, err, nil)
			checkError(t, outcomes[0].Err, &want)
			for _, outcome := range outcomes[1:] {
				checkTensor[int16](t, outcome.Results[0].Output, []int{2}, 5, 9)
			}
		}
	}
}

func TestTheSourcesServerGetsMetadata(t *testing.T) {
	headers := map[string]string{"Traceparent": os.Getenv("CLIENT_TRACE")}
	client, err := adaptpool.NewClient(os.Getenv("ADAPTPOOL_SERVER"), adaptpool.WithMetadata(headers))
	checkError(t, err, nil)
	defer client.Close()
	if printed := fmt.Sprintf("%+v %#[1]v", client); strings.Contains(printed, headers["Traceparent"]) {
		t.Errorf("the client shows its metadata: %s", printed)
	}
	ctx := metadata.AppendToOutgoingContext(t.Context(), "traceparent", os.Getenv("CALL_TRACE"))
	large := adaptpool.Tensor[uint8]{Shape: []int{5 << 20}, Data: make([]uint8, 5<<20)}
	_, err = client.Pool(ctx, adaptpool.Request{Input: large, Specs: halves, Name: "call's trace"})
	checkError(t, err, nil)
	_, err = client.Pool(t.Context(), adaptpool.Request{Input: small, Specs: halves, Name: "client's trace"})
	checkError(t, err, nil)
}
