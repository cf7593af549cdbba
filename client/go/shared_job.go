package adaptpool

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "adaptpool/client/go/adaptpoolv1"
)

const (
	// An ordinary tensor is copied into one slot while the server pools another.
	slots            = 4
	slotBytes        = 1 << 20
	outputsOffset    = slots * slotBytes
	leastOutputBytes = 1 << 20
	// Outputs are copied out, so larger ones would take twice their memory.
	mostOutputBytes = 60 << 20
	outputAlignment = 64
	// rangesBytes is more than a request's outputs and input take.
	rangesBytes = 96
)

var errServerLost = errors.New("the server was lost")

// share pools a job in shared memory, and once more if the server was lost, as it is in a restart.
// It returns neither results nor an error if the job must go by gRPC.
func (c *Client) share(ctx context.Context, j job) ([]Result, error) {
	for range 2 {
		offered, err := c.offersMemory(ctx)
		// gRPC has the errors for a wrong amount of data, and for a message that is too large.
		if !offered || !j.whole || int64(j.size-len(j.message.Input.GetData())+rangesBytes) > c.maxMessageSize.Load() {
			return nil, err
		}
		lost := false
		results, err := send(ctx, c, func(ctx context.Context, _ pb.PoolingServiceClient) ([]Result, error) {
			results, err := c.memory.pool(ctx, j)
			if lost = err == errServerLost; lost || err == errNotShared {
				return nil, nil
			}
			return results, err
		})
		if !lost {
			return results, err
		}
	}
	c.memory.setOffered(false) // It answers, but its other socket is out of reach.
	return nil, nil
}

// pool is one attempt. Its error is errNotShared, errServerLost or the call's own.
func (m *sharedMemory) pool(ctx context.Context, j job) ([]Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.closed, cancel)()
	select {
	case m.places <- struct{}{}:
		defer func() { <-m.places }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	idle, epoch := m.takeIdle()
	w, response, err := m.run(ctx, j, idle)
	switch code := codes.Code(response.GetCode()); {
	case err == nil && code != codes.NotFound:
		defer m.keep(w)
		return w.results(response)
	case ctx.Err() != nil:
		err = status.FromContextError(ctx.Err()).Err()
	case err != errNotShared:
		m.detach(epoch)
		err = errServerLost
	}
	w.close() // The server may still be writing to it.
	return nil, err
}

// run returns the job's last response, and the workspace that it ended with. Both w and that may be nil.
func (m *sharedMemory) run(ctx context.Context, j job, w *workspace) (*workspace, *pb.MemoryResponse, error) {
	for outputBytes := leastOutputBytes; ; {
		var err error
		if w == nil {
			if w, err = openWorkspace(ctx, m.path, outputBytes); err != nil {
				return nil, nil, err
			}
		}
		// Only now, or the input might take the last region that the server has to give.
		inPlace, err := m.rangeOf(ctx, j.message.Input.Data)
		if err != nil && err != errNotShared {
			return w, nil, err
		}
		response, err := w.conn.during(ctx, func() (*pb.MemoryResponse, error) { return w.exchange(j, inPlace) })
		needed := response.GetNeededOutputBytes()
		if err != nil || needed <= 0 || needed > mostOutputBytes {
			return w, response, err
		}
		w.close()
		w, outputBytes = nil, int(needed+needed/4) // A next job is often a little larger.
	}
}

// rangeOf returns where the server can read data in place, or errNotShared.
func (m *sharedMemory) rangeOf(ctx context.Context, data []byte) (*pb.SharedBytes, error) {
	input, offset := m.find(data)
	if input == nil {
		return nil, errNotShared
	}
	conn, err := input.attached(ctx, m.path)
	if err != nil {
		return nil, err
	}
	return conn.rangeOf(offset, len(data)), nil
}

// workspace is what one call at a time uses: a connection, and its region of slots and room for outputs.
type workspace struct {
	*region
	conn *memoryConn
}

func openWorkspace(ctx context.Context, path string, outputBytes int) (*workspace, error) {
	r, err := newRegion(outputsOffset + outputBytes)
	if err != nil {
		return nil, errNotShared
	}
	conn, err := attach(ctx, path, r)
	if err != nil {
		r.close()
		return nil, err
	}
	return &workspace{r, conn}, nil
}

func (w *workspace) close() {
	if w != nil {
		w.conn.Close()
		w.region.close()
	}
}

// exchange returns the response that ended the job, once every request has been answered.
func (w *workspace) exchange(j job, inPlace *pb.SharedBytes) (ended *pb.MemoryResponse, err error) {
	outputs := w.conn.rangeOf(outputsOffset, len(w.memory)-outputsOffset)
	request := &pb.MemoryRequest{Header: j.header(), Outputs: outputs, Input: inPlace}
	uncopied, pieceBytes := j.message.Input.Data, j.pieceBytes()
	if inPlace != nil {
		uncopied = nil
	}
	for sent, answered := 0, 0; ; {
		if sent == 0 || ended == nil && len(uncopied) > 0 && sent-answered < slots {
			if offset := sent % slots * slotBytes; len(uncopied) > 0 {
				size := copy(w.memory[offset:offset+pieceBytes], uncopied)
				request.Input, uncopied = w.conn.rangeOf(offset, size), uncopied[size:]
			}
			if err := w.conn.send(request); err != nil {
				return nil, err
			}
			request, sent = &pb.MemoryRequest{}, sent+1
			continue
		}
		if answered == sent {
			return ended, nil
		}
		response, err := w.conn.receive()
		if err != nil {
			return nil, err
		}
		ended, answered = cmp.Or(ended, response), answered+1
	}
}

// pieceBytes fills a slot with whole items if it can, which the server pools without a copy.
func (j job) pieceBytes() int {
	shape, item := j.message.Input.Shape, len(j.message.Input.Data)
	if len(j.message.Specs) == 0 || item == 0 {
		return slotBytes
	}
	spec := j.message.Specs[0]
	first := -pooledAxes(spec)
	if spec.Axis != nil {
		first = int(*spec.Axis)
	}
	if first < 0 {
		first += len(shape)
	}
	for _, length := range shape[:min(max(first, 0), len(shape))] {
		item /= int(length)
	}
	return cmp.Or(slotBytes-slotBytes%item, slotBytes)
}

// results copies the outputs into the garbage collector's memory, where nothing else can change them.
func (w *workspace) results(response *pb.MemoryResponse) ([]Result, error) {
	if code := codes.Code(response.GetCode()); code == codes.InvalidArgument || code == codes.Unavailable {
		return nil, &Error{Code: code, Message: response.Message}
	}
	if response.GetResponse() == nil {
		return nil, errNotShared
	}
	var r reply
	if err := r.readResponse(response.GetResponse()); err != nil {
		return nil, err
	}
	outputs := w.memory[outputsOffset:]
	for len(r.unfilled) > 0 && len(r.unfilled[0]) <= len(outputs) {
		size := copy(r.unfilled[0], outputs)
		padded := (size + outputAlignment - 1) / outputAlignment * outputAlignment
		outputs, r.unfilled = outputs[min(padded, len(outputs)):], r.unfilled[1:]
	}
	return r.finish()
}
