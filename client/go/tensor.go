package adaptpool

import (
	"math"
	"unsafe"

	"google.golang.org/grpc/codes"

	pb "adaptpool/client/go/adaptpoolv1"
)

// Float16 holds the bits of an IEEE half-precision float.
type Float16 uint16

// BFloat16 holds the upper 16 bits of a float32.
type BFloat16 uint16

// Float is an element type that an average keeps.
type Float interface {
	float32 | float64 | Float16 | BFloat16
}

// Element is any type that a tensor can hold.
type Element interface {
	Float | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

// Tensor is a dense, row-major tensor.
type Tensor[T Element] struct {
	Shape []int
	Data  []T
}

// AnyTensor is a [Tensor] of some element type. Assert the type to read it:
//
//	output := result.Output.(adaptpool.Tensor[float32])
type AnyTensor interface {
	Input
	// header returns the dtype and shape.
	header() *pb.Tensor
	// bytes returns the memory of the elements.
	bytes() []byte
}

func (t Tensor[T]) header() *pb.Tensor {
	return &pb.Tensor{Dtype: DtypeOf[T](), Shape: toInt64s(t.Shape)}
}

func (t Tensor[T]) bytes() []byte {
	data := (*byte)(unsafe.Pointer(unsafe.SliceData(t.Data)))
	return unsafe.Slice(data, len(t.Data)*t.elementBytes())
}

func (t Tensor[T]) elementBytes() int { return int(unsafe.Sizeof(T(0))) }

func (t Tensor[T]) isWhole() bool { return len(t.Data) == countOf(t.Shape) }

func (t Tensor[T]) message() *pb.PoolRequest { return &pb.PoolRequest{Input: encodeTensor(t)} }

// encodeTensor gives a message whose data is the tensor's own memory.
func encodeTensor(tensor AnyTensor) *pb.Tensor {
	message := tensor.header()
	message.Data = tensor.bytes()
	return message
}

// Dtype names an element type.
type Dtype = pb.Dtype

// DtypeOf returns the name of the element type T.
func DtypeOf[T Element]() Dtype {
	switch any(T(0)).(type) {
	case float32:
		return pb.Dtype_DTYPE_FLOAT32
	case float64:
		return pb.Dtype_DTYPE_FLOAT64
	case Float16:
		return pb.Dtype_DTYPE_FLOAT16
	case BFloat16:
		return pb.Dtype_DTYPE_BFLOAT16
	case int8:
		return pb.Dtype_DTYPE_INT8
	case int16:
		return pb.Dtype_DTYPE_INT16
	case int32:
		return pb.Dtype_DTYPE_INT32
	case int64:
		return pb.Dtype_DTYPE_INT64
	case uint8:
		return pb.Dtype_DTYPE_UINT8
	case uint16:
		return pb.Dtype_DTYPE_UINT16
	case uint32:
		return pb.Dtype_DTYPE_UINT32
	default:
		return pb.Dtype_DTYPE_UINT64
	}
}

var allocators = map[pb.Dtype]func(shape []int, count int) AnyTensor{
	DtypeOf[float32]():  allocate[float32],
	DtypeOf[float64]():  allocate[float64],
	DtypeOf[Float16]():  allocate[Float16],
	DtypeOf[BFloat16](): allocate[BFloat16],
	DtypeOf[int8]():     allocate[int8],
	DtypeOf[int16]():    allocate[int16],
	DtypeOf[int32]():    allocate[int32],
	DtypeOf[int64]():    allocate[int64],
	DtypeOf[uint8]():    allocate[uint8],
	DtypeOf[uint16]():   allocate[uint16],
	DtypeOf[uint32]():   allocate[uint32],
	DtypeOf[uint64]():   allocate[uint64],
}

func allocate[T Element](shape []int, count int) AnyTensor {
	return Tensor[T]{Shape: shape, Data: make([]T, count)}
}

// maxElements is the most that make can be asked for without a panic.
const maxElements = min(1<<44, math.MaxInt/8)

// countOf returns the number of elements, or -1 if no tensor can have the shape.
func countOf(shape []int) int {
	count := 1.0
	for _, length := range shape {
		if length < 0 {
			return -1
		}
		count *= float64(length)
	}
	if count > maxElements || math.IsNaN(count) {
		return -1
	}
	return int(count)
}

// allocateFor returns a tensor of zeros with the dtype and shape of one in a reply.
func allocateFor(message *pb.Tensor) (AnyTensor, error) {
	shape := toInts(message.GetShape())
	count := countOf(shape)
	allocator, known := allocators[message.GetDtype()]
	if !known || count < 0 {
		return nil, errorf(codes.Internal, "cannot hold the reply's %v tensor of shape %v",
			message.GetDtype(), shape)
	}
	return allocator(shape, count), nil
}

func toInt64s(values []int) []int64 { return convert[int64](values) }

func toInts(values []int64) []int { return convert[int](values) }

func convert[To, From int | int64](values []From) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = To(value)
	}
	return converted
}
