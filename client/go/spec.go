package adaptpool

import (
	"math"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "adaptpool/client/go/adaptpoolv1"
)

// Reduction is what is taken from each window.
type Reduction int32

// Max and Min keep the input's element type. So does Avg for floats; for 8- and 16-bit integers it
// gives float32, and for wider ones float64.
const (
	Max = Reduction(pb.Reduction_REDUCTION_MAX)
	Min = Reduction(pb.Reduction_REDUCTION_MIN)
	Avg = Reduction(pb.Reduction_REDUCTION_AVG)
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

// Spec says what to pool, and how. Set either OutputSize or Kernel: the number of its entries is
// the number of pooled axes.
type Spec struct {
	Reduction  Reduction
	OutputSize []int

	// Axis is the first pooled axis; a negative one counts from the end. Without it the last axes
	// are pooled, or with ChannelsLast those before the last.
	Axis         *int
	ChannelsLast bool

	ReturnIndices bool
	IndexDtype    IndexDtype

	// A fixed pool. Stride defaults to the kernel, and Padding to 0.
	Kernel, Stride, Padding []int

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
}

// encode checks only what the message cannot carry to the server.
func (s Spec) encode(index int, shape []int64) (*pb.Spec, error) {
	message := &pb.Spec{
		Reduction:     pb.Reduction(s.Reduction),
		OutputSize:    toInt64s(s.OutputSize),
		ReturnIndices: s.ReturnIndices,
		IndexDtype:    pb.Dtype(s.IndexDtype),
		Kernel:        toInt64s(s.Kernel),
		Stride:        toInt64s(s.Stride),
		Padding:       toInt64s(s.Padding),
		Lengths:       toInt64s(s.Lengths),
		Regions:       encodeRegions(s.Regions),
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
		message.Axis = proto.Int32(-int32(max(len(s.OutputSize), len(s.Kernel))) - 1)
	}
	if s.CountPadding && s.NoCountPadding {
		return nil, errorf(codes.InvalidArgument,
			"specs[%d] has both CountPadding and NoCountPadding, but may have one", index)
	}
	if s.CountPadding || s.NoCountPadding {
		message.CountPadding = proto.Bool(s.CountPadding)
	}
	// On the wire an empty list is no list, and would pool the padding too.
	if s.Lengths != nil && len(s.Lengths) == 0 && len(shape) > 0 && shape[0] > 0 {
		return nil, errorf(codes.InvalidArgument,
			"specs[%d].lengths has 0 entries, but the input has %d items", index, shape[0])
	}
	if s.SpatialScale != 0 {
		message.SpatialScale = &s.SpatialScale
	}
	return message, nil
}

func encodeRegions(regions []Region) *pb.Tensor {
	if regions == nil {
		return nil
	}
	boxes := Tensor[float64]{Shape: []int{len(regions), 5}}
	for _, r := range regions {
		boxes.Data = append(boxes.Data, float64(r.Batch), r.X1, r.Y1, r.X2, r.Y2)
	}
	message := boxes.header()
	message.Data = boxes.bytes()
	return message
}
