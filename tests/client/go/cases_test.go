package adaptpool_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	adaptpool "adaptpool/client/go"
	"adaptpool/client/go/adaptpoolv1"
)

// tests/conformance/README.md gives the format of these types.

type tensorCase struct {
	Dtype  string
	Shape  []int
	Values []json.RawMessage
	Ramp   *struct{ Start, Step, Modulus int }
}

type specCase struct {
	Reduction                        string
	OutputSize                       sizes `json:"output_size"`
	Axis                             *int
	ReturnIndices                    bool   `json:"return_indices"`
	IndexDtype                       string `json:"index_dtype"`
	Kernel, Stride, Padding, Lengths []int
	CountPadding                     *bool `json:"count_padding"`
	Regions                          [][5]float64
	SpatialScale                     float64 `json:"spatial_scale"`
	Dilation                         []int
	CeilMode                         bool `json:"ceil_mode"`
	Mask, Weights                    *tensorCase
	OutputDtype                      string `json:"output_dtype"`
	Windows                          string
	Ignore                           json.RawMessage
	Spans                            [][][2]int
	ReturnCounts                     bool `json:"return_counts"`
	MinCount                         int  `json:"min_count"`
}

type errorCase struct {
	Code     codes.Code
	Mentions string
}

type poolCase struct {
	Name      string
	Input     tensorCase
	Specs     []specCase
	Results   []struct{ Output, Indices, Counts *tensorCase }
	Tolerance float64
	Error     *errorCase
}

type sizes []*int

func (s sizes) ints() (ints []int) {
	for _, size := range s {
		if size == nil {
			ints = append(ints, adaptpool.KeepSize)
		} else {
			ints = append(ints, *size)
		}
	}
	return ints
}

func readCases[T any](t *testing.T, name string) (cases []T) {
	file, err := os.Open("../../conformance/" + name)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	decoder := json.NewDecoder(file)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&cases); err != nil {
		t.Fatal(err)
	}
	return cases
}

func (c poolCase) request() adaptpool.Request {
	request := adaptpool.Request{Input: c.Input.build().tensor(), Name: c.Name}
	reductions := map[string]adaptpool.Reduction{
		"max": adaptpool.Max, "min": adaptpool.Min, "avg": adaptpool.Avg, "sum": adaptpool.Sum,
		"mode": adaptpool.Mode, "median": adaptpool.Median,
	}
	for _, s := range c.Specs {
		spec := adaptpool.Spec{
			Reduction: reductions[s.Reduction], OutputSize: s.OutputSize.ints(), Axis: s.Axis,
			ReturnIndices: s.ReturnIndices, Kernel: s.Kernel, Stride: s.Stride, Padding: s.Padding,
			CountPadding:   s.CountPadding != nil && *s.CountPadding,
			NoCountPadding: s.CountPadding != nil && !*s.CountPadding,
			Lengths:        s.Lengths, SpatialScale: s.SpatialScale,
			Dilation: s.Dilation, CeilMode: s.CeilMode, ReturnCounts: s.ReturnCounts, MinCount: s.MinCount,
			OutputDtype: adaptpool.Dtype(adaptpoolv1.Dtype_value["DTYPE_"+strings.ToUpper(s.OutputDtype)]),
			Windows:     map[string]adaptpool.WindowRule{"overlap": adaptpool.Overlap, "area": adaptpool.Area}[s.Windows],
		}
		if s.Ignore != nil {
			spec.Ignore = parseNumber(s.Ignore)
		}
		for _, rows := range s.Spans {
			var spans []adaptpool.Span
			for _, row := range rows {
				spans = append(spans, adaptpool.Span{Start: row[0], End: row[1]})
			}
			spec.Spans = append(spec.Spans, spans)
		}
		if s.Mask != nil {
			spec.Mask = s.Mask.build().tensor()
		}
		if s.Weights != nil {
			spec.Weights = s.Weights.build().tensor()
		}
		if s.IndexDtype == "int32" {
			spec.IndexDtype = adaptpool.Int32
		}
		if s.Regions != nil {
			spec.Regions = make([]adaptpool.Region, len(s.Regions))
		}
		for i, r := range s.Regions {
			spec.Regions[i] = adaptpool.Region{Batch: int(r[0]), X1: r[1], Y1: r[2], X2: r[3], Y2: r[4]}
		}
		request.Specs = append(request.Specs, spec)
	}
	return request
}

type builtTensor interface {
	tensor() adaptpool.AnyTensor
	shared(*testing.T, *adaptpool.Client) adaptpool.AnyTensor
	// compare returns how actual differs, or nil.
	compare(actual adaptpool.AnyTensor, tolerance float64) error
}

func (c tensorCase) build() builtTensor {
	return map[string]func(tensorCase) builtTensor{
		"float32": build[float32], "float64": build[float64],
		"float16": build[adaptpool.Float16], "bfloat16": build[adaptpool.BFloat16],
		"int8": build[int8], "int16": build[int16], "int32": build[int32], "int64": build[int64],
		"uint8": build[uint8], "uint16": build[uint16], "uint32": build[uint32], "uint64": build[uint64],
	}[c.Dtype](c)
}

type built[T adaptpool.Element] adaptpool.Tensor[T]

func build[T adaptpool.Element](c tensorCase) builtTensor {
	count := 1
	for _, length := range c.Shape {
		count *= length
	}
	data := make([]T, count)
	for i := range data {
		if c.Ramp != nil {
			data[i] = T((c.Ramp.Start + i*c.Ramp.Step) % c.Ramp.Modulus)
		} else {
			data[i] = parse[T](c.Values[i])
		}
	}
	return built[T]{Shape: c.Shape, Data: data}
}

// parseNumber gives the first of an int64, a uint64 and a float64 that holds the number.
func parseNumber(number json.RawMessage) any {
	text := strings.Trim(string(number), `"`)
	if value, err := strconv.ParseInt(text, 10, 64); err == nil {
		return value
	}
	if value, err := strconv.ParseUint(text, 10, 64); err == nil {
		return value
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		panic(err)
	}
	return value
}

func parse[T adaptpool.Element](number json.RawMessage) T {
	switch value := parseNumber(number).(type) {
	case int64:
		return T(value)
	case uint64:
		return T(value)
	default:
		return T(value.(float64))
	}
}

func (b built[T]) tensor() adaptpool.AnyTensor { return adaptpool.Tensor[T](b) }

func (b built[T]) compare(actual adaptpool.AnyTensor, tolerance float64) error {
	got, ok := actual.(adaptpool.Tensor[T])
	if !ok || !slices.Equal(got.Shape, b.Shape) || len(got.Data) != len(b.Data) {
		return fmt.Errorf("got %T %v, want %T %v", actual, got.Shape, got, b.Shape)
	}
	for i, want := range b.Data {
		x, y := float64(got.Data[i]), float64(want)
		if got.Data[i] != want && !(math.IsNaN(x) && math.IsNaN(y)) && !(math.Abs(x-y) < tolerance) {
			return fmt.Errorf("element %d is %v, want %v", i, got.Data[i], want)
		}
	}
	return nil
}
