package adaptpool

import (
	"math"
	"math/big"
	"reflect"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "adaptpool/client/go/adaptpoolv1"
)

// Reduction is what is taken from each window.
type Reduction int32

// Max, Min, Mode and Median keep the input's element type. So does Avg for floats; for 8- and 16-bit
// integers it gives float32, and for wider ones float64. Sum gives int64 or uint64 for integers.
const (
	Max = Reduction(pb.Reduction_REDUCTION_MAX)
	Min = Reduction(pb.Reduction_REDUCTION_MIN)
	Avg = Reduction(pb.Reduction_REDUCTION_AVG)
	Sum = Reduction(pb.Reduction_REDUCTION_SUM)
	// Mode is the commonest value, and of equally common ones the least.
	Mode = Reduction(pb.Reduction_REDUCTION_MODE)
	// Median is the middle value, and of two the lower.
	Median = Reduction(pb.Reduction_REDUCTION_MEDIAN)
)

// WindowRule says how an adaptive Avg or Sum treats a cell on the edge between two windows.
type WindowRule int32

// With Overlap both windows take all of it, as in PyTorch. With Area each takes the share that lies
// inside it, so sums are conserved.
const (
	Overlap = WindowRule(pb.WindowRule_WINDOW_RULE_OVERLAP)
	Area    = WindowRule(pb.WindowRule_WINDOW_RULE_AREA)
)

// IndexDtype is the element type of indices.
type IndexDtype int32

// Int64 is the default.
const (
	Int64 = IndexDtype(pb.Dtype_DTYPE_INT64)
	Int32 = IndexDtype(pb.Dtype_DTYPE_INT32)
)

// KeepSize is the output size that keeps an axis's length: PyTorch's None.
const KeepSize = -1

// Region is a box for ROI pooling, before scaling. Both corners are inside it.
type Region struct {
	Batch          int
	X1, Y1, X2, Y2 float64
}

// Span is the window of the cells from Start up to, but not including, End.
type Span struct {
	Start, End int
}

// Spec says what to pool, and how. Set one of OutputSize, Kernel and Spans: the number of its
// entries is the number of pooled axes.
type Spec struct {
	Reduction  Reduction
	OutputSize []int

	// Axis is the first pooled axis; a negative one counts from the end. Without it the last axes
	// are pooled, or with ChannelsLast those before the last.
	Axis         *int
	ChannelsLast bool

	ReturnIndices bool
	IndexDtype    IndexDtype

	// A fixed pool. Stride defaults to the kernel, Padding to 0 and Dilation to 1. CeilMode keeps a
	// last window that overhangs the padded input.
	Kernel, Stride, Padding, Dilation []int
	CeilMode                          bool

	// Spans lists the windows of each pooled axis. They may overlap, be empty or come in any order.
	Spans [][]Span

	// An avg with padding needs one of these. CountPadding divides by the whole kernel, as PyTorch
	// does by default; NoCountPadding by the input's cells alone, as ONNX and Keras do.
	CountPadding, NoCountPadding bool

	// Lengths gives, for each item of a padded batch, the valid length of the first pooled axis.
	// Only nil means none.
	Lengths []int

	// Regions are each pooled to OutputSize. Only nil means none. SpatialScale multiplies their
	// corners; 0 stands for 1.
	Regions      []Region
	SpatialScale float64

	// Mask is a tensor of integers, where 0 leaves a cell out. Its shape is that of the pooled axes,
	// of axis 0 and then those, or of the whole input.
	Mask AnyTensor
	// Ignore is nil, or an integer or a float such as math.NaN(): cells equal to it are left out.
	Ignore any

	// ReturnCounts asks for the number of cells that each window kept. One that keeps fewer than
	// MinCount gives what a window with no cell gives.
	ReturnCounts bool
	MinCount     int

	// OutputDtype, which [DtypeOf] gives, is any float type for Avg and Sum. For an Avg of integers it
	// may also be the input's, which rounds the mean to nearest even.
	OutputDtype Dtype
	// Windows is Overlap by default for an Avg. A Sum whose sizes do not divide must choose.
	Windows WindowRule
	// Weights is a tensor of finite floats of at least 0, for Avg and Sum. Its shape is one that Mask
	// may have, in which any axis may be 1.
	Weights AnyTensor
}

// encode checks only what the message cannot carry to the server. A file's input is nil.
func (s Spec) encode(index int, input *pb.Tensor) (*pb.Spec, error) {
	message := &pb.Spec{
		Reduction:     pb.Reduction(s.Reduction),
		OutputSize:    toInt64s(s.OutputSize),
		ReturnIndices: s.ReturnIndices,
		IndexDtype:    pb.Dtype(s.IndexDtype),
		Kernel:        toInt64s(s.Kernel),
		Stride:        toInt64s(s.Stride),
		Padding:       toInt64s(s.Padding),
		Dilation:      toInt64s(s.Dilation),
		CeilMode:      s.CeilMode,
		Lengths:       toInt64s(s.Lengths),
		Regions:       encodeRegions(s.Regions),
		Spans:         encodeSpans(s.Spans),
		ReturnCounts:  s.ReturnCounts,
		MinCount:      int64(s.MinCount),
		OutputDtype:   s.OutputDtype,
		Windows:       pb.WindowRule(s.Windows),
	}
	switch {
	case s.Axis != nil && s.ChannelsLast:
		return nil, errorf(codes.InvalidArgument,
			"specs[%d] has both Axis and ChannelsLast, but may have one", index)
	case s.Axis != nil && (*s.Axis < math.MinInt32 || *s.Axis > math.MaxInt32):
		return nil, errorf(codes.InvalidArgument, "specs[%d].axis is %d, which no input has",
			index, *s.Axis)
	case s.Axis != nil:
		message.Axis = proto.Int32(int32(*s.Axis))
	case s.ChannelsLast:
		message.Axis = proto.Int32(-int32(pooledAxes(message)) - 1)
	}
	if s.CountPadding && s.NoCountPadding {
		return nil, errorf(codes.InvalidArgument,
			"specs[%d] has both CountPadding and NoCountPadding, but may have one", index)
	}
	if s.CountPadding || s.NoCountPadding {
		message.CountPadding = proto.Bool(s.CountPadding)
	}
	// On the wire an empty list is no list, and would pool the padding too.
	if s.Lengths != nil && len(s.Lengths) == 0 && (input == nil || len(input.Shape) > 0 && input.Shape[0] > 0) {
		return nil, errorf(codes.InvalidArgument,
			"specs[%d].lengths has 0 entries, but needs one for each of the input's items", index)
	}
	if s.SpatialScale != 0 {
		message.SpatialScale = &s.SpatialScale
	}
	if s.Mask != nil {
		message.Mask = encodeTensor(s.Mask)
	}
	if s.Weights != nil {
		message.Weights = encodeTensor(s.Weights)
	}
	if s.Ignore != nil && !setIgnore(message, s.Ignore) {
		return nil, errorf(codes.InvalidArgument,
			"specs[%d].ignore is the %T %[2]v, but must be an integer, a float32 or a float64", index, s.Ignore)
	}
	return message, nil
}

func pooledAxes(spec *pb.Spec) int {
	return max(len(spec.OutputSize), len(spec.Kernel), len(spec.Spans))
}

// setIgnore takes an integer field only if a double would round, since older servers have none.
func setIgnore(message *pb.Spec, number any) bool {
	var whole big.Int
	switch v := reflect.ValueOf(number); number.(type) {
	case float32, float64:
		message.Ignore = proto.Float64(v.Float())
		return true
	case int, int8, int16, int32, int64:
		whole.SetInt64(v.Int())
	case uint, uint8, uint16, uint32, uint64:
		whole.SetUint64(v.Uint())
	default:
		return false
	}
	if value, accuracy := whole.Float64(); accuracy == big.Exact {
		message.Ignore = &value
	} else if whole.IsInt64() {
		message.IgnoreInt64 = proto.Int64(whole.Int64())
	} else {
		message.IgnoreUint64 = proto.Uint64(whole.Uint64())
	}
	return true
}

func encodeSpans(axes [][]Span) (messages []*pb.Tensor) {
	for _, spans := range axes {
		rows := Tensor[int64]{Shape: []int{len(spans), 2}, Data: make([]int64, 0, 2*len(spans))}
		for _, span := range spans {
			rows.Data = append(rows.Data, int64(span.Start), int64(span.End))
		}
		messages = append(messages, encodeTensor(rows))
	}
	return messages
}

func encodeRegions(regions []Region) *pb.Tensor {
	if regions == nil {
		return nil
	}
	boxes := Tensor[float64]{Shape: []int{len(regions), 5}}
	for _, r := range regions {
		boxes.Data = append(boxes.Data, float64(r.Batch), r.X1, r.Y1, r.X2, r.Y2)
	}
	return encodeTensor(boxes)
}
