package adaptpool

import (
	"strings"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "adaptpool/client/go/adaptpoolv1"
)

// Input is a [Tensor] or a [File].
type Input interface {
	// message returns a request that has only this input.
	message() *pb.PoolRequest
	// isWhole reports whether it holds as many elements as its shape says.
	isWhole() bool
}

// File is an input that the server reads for itself. If there is none such, the code is NotFound.
type File struct {
	// Name is NAME/path, of a .npy, .npz or .safetensors file in the server's --source NAME=DIR.
	Name string
	// Member is the tensor's name in an archive that holds several.
	Member string
}

func (f File) message() *pb.PoolRequest {
	return &pb.PoolRequest{File: &pb.File{Name: f.Name, Member: f.Member}}
}

func (File) isWhole() bool { return false }

// tensorIn returns the input's tensor, or nil if it is none.
func tensorIn(input Input) *pb.Tensor {
	if input == nil {
		return nil
	}
	return input.message().Input
}

// Request is an input and one or more ways to pool it.
type Request struct {
	Input Input
	Specs []Spec
	// Name labels the job in the server's log.
	Name string
}

// Result is what one spec gives. Indices and Counts are nil unless the spec asks for them, and
// Counts is a Tensor[int64].
type Result struct {
	Output, Indices, Counts AnyTensor
}

// framingBytes is more than the tag and length that go around a chunk or an item of a batch.
const framingBytes = 16

// job is an encoded request. Its input's data is the caller's memory.
type job struct {
	message *pb.PoolRequest
	size    int
	// whole is set if the input is a tensor with as many elements as its shape says.
	whole bool
}

func (r Request) encode() (job, error) {
	if r.Input == nil {
		return job{}, errorf(codes.InvalidArgument, "input is missing")
	}
	message := r.Input.message()
	message.Name = strings.ToValidUTF8(r.Name, "\uFFFD")
	if !utf8.ValidString(message.File.GetName()) || !utf8.ValidString(message.File.GetMember()) {
		return job{}, errorf(codes.InvalidArgument, "file is %q, which is not UTF-8", r.Input)
	}
	for i, spec := range r.Specs {
		encoded, err := spec.encode(i, message.Input)
		if err != nil {
			return job{}, err
		}
		message.Specs = append(message.Specs, encoded)
	}
	return job{message: message, size: proto.Size(message) + framingBytes, whole: r.Input.isWhole()}, nil
}

// header returns the request without its input's elements.
func (j job) header() *pb.PoolRequest {
	if j.message.File != nil {
		return j.message
	}
	input := &pb.Tensor{Dtype: j.message.Input.Dtype, Shape: j.message.Input.Shape}
	return &pb.PoolRequest{Input: input, Specs: j.message.Specs, Name: j.message.Name}
}

// reply fills a job's results from one response, or from a stream's header and chunks.
type reply struct {
	results  []Result
	unfilled [][]byte
}

func decodeResponse(response *pb.PoolResponse) ([]Result, error) {
	var r reply
	if err := r.readResponse(response); err != nil {
		return nil, err
	}
	return r.finish()
}

func (r *reply) readResponse(response *pb.PoolResponse) (err error) {
	r.results = make([]Result, len(response.GetResults()))
	for i, result := range response.GetResults() {
		own := &r.results[i]
		tensors := []*AnyTensor{&own.Output, &own.Indices, &own.Counts}
		for j, message := range []*pb.Tensor{result.Output, result.Indices, result.Counts} {
			if message == nil && j > 0 {
				continue
			}
			if *tensors[j], err = r.readTensor(message); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reply) readTensor(message *pb.Tensor) (AnyTensor, error) {
	tensor, err := allocateFor(message)
	if err != nil {
		return nil, err
	}
	if memory := tensor.bytes(); len(memory) > 0 {
		r.unfilled = append(r.unfilled, memory)
	}
	return tensor, r.fill(message.Data)
}

func (r *reply) fill(chunk []byte) error {
	if len(chunk) == 0 {
		return nil
	}
	if len(r.unfilled) == 0 || len(chunk) > len(r.unfilled[0]) {
		return errorf(codes.Internal, "the reply overruns its shapes")
	}
	r.unfilled[0] = r.unfilled[0][copy(r.unfilled[0], chunk):]
	if len(r.unfilled[0]) == 0 {
		r.unfilled = r.unfilled[1:]
	}
	return nil
}

func (r *reply) finish() ([]Result, error) {
	if len(r.unfilled) > 0 || len(r.results) == 0 {
		return nil, errorf(codes.Internal, "the reply is short of its shapes")
	}
	return r.results, nil
}
