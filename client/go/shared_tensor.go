package adaptpool

import (
	"context"
	"slices"
	"sync"
	"unsafe"

	"google.golang.org/grpc/codes"
)

// SharedTensor is a tensor that a server on this host reads in place, as it does any [Tensor] whose
// Data is a part of this one's. It outlives its client and the server.
type SharedTensor[T Element] struct {
	Tensor[T]
	release func() error
}

// Empty returns a tensor of zeros for c's calls. Its pages are slow to touch for the first time, so
// keep it and refill it. Unless the target is one "unix:" address, it is an ordinary tensor.
func Empty[T Element](c *Client, shape ...int) (*SharedTensor[T], error) {
	count := countOf(shape)
	if count < 0 {
		return nil, errorf(codes.InvalidArgument, "shape is %v, which no tensor can have", shape)
	}
	t := &SharedTensor[T]{Tensor: Tensor[T]{Shape: slices.Clone(shape)}, release: func() error { return nil }}
	if input := c.memory.allocate(count * t.elementBytes()); input != nil {
		t.Data = unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(input.memory))), count)
		t.release = sync.OnceValue(func() error { return c.memory.release(input) })
	} else {
		t.Data = make([]T, count)
	}
	return t, nil
}

// Close frees the memory, which the garbage collector does not. No part of Data may be in use, by a
// call or otherwise, from then on. Results are unaffected.
func (t *SharedTensor[T]) Close() error {
	t.Data = nil
	return t.release()
}

// sharedInput is the memory of a [SharedTensor].
type sharedInput struct {
	*region
	mutex sync.Mutex
	// conn has attached the region, and is nil until a call needs that.
	conn *memoryConn
}

// offsetOf returns where data starts in the region, if all of it lies there.
func (s *sharedInput) offsetOf(data []byte) (int, bool) {
	offset := uintptr(unsafe.Pointer(unsafe.SliceData(data))) - uintptr(unsafe.Pointer(unsafe.SliceData(s.memory)))
	return int(offset), len(data) <= len(s.memory) && offset <= uintptr(len(s.memory)-len(data))
}

func (s *sharedInput) attached(ctx context.Context, path string) (*memoryConn, error) {
	s.mutex.Lock()
	conn := s.conn
	s.mutex.Unlock()
	if conn != nil {
		return conn, nil
	}
	// Not under the mutex, where another call would wait beyond its own deadline.
	conn, err := attach(ctx, path, s.region)
	if err != nil {
		return nil, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.conn == nil {
		s.conn = conn
	} else {
		conn.Close()
	}
	return s.conn, nil
}

func (s *sharedInput) detach() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.conn != nil {
		s.conn.Close()
		s.conn = nil
	}
}
