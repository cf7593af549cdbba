package adaptpool

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// These two keep a client within half of the 1,024 descriptors that a process usually may have.
	mostSharedTensors = 128
	mostSharedCalls   = 32
	mostIdleBytes     = 256 << 20
	// How long a server is taken at its word that it offers none, since a restart may change that.
	askAgainAfter = 5 * time.Second
)

// sharedMemory holds one client's regions. It is nil if the target cannot have any.
type sharedMemory struct {
	path string
	// places has an entry for each call in progress.
	places chan struct{}
	// closed ends when the client is closed.
	closed context.Context
	cancel context.CancelFunc

	mutex   sync.Mutex
	offered bool
	askAt   time.Time
	// epoch counts the times that the server was lost.
	epoch  int
	inputs []*sharedInput
	idle   []*workspace
}

func newSharedMemory(target string) *sharedMemory {
	address, err := url.Parse(target)
	if !canShareMemory || err != nil || address.Scheme != "unix" || strings.Contains(target, ",") {
		return nil
	}
	m := &sharedMemory{path: cmp.Or(address.Path, address.Opaque)}
	m.places = make(chan struct{}, mostSharedCalls)
	m.closed, m.cancel = context.WithCancel(context.Background())
	return m
}

// offersMemory asks the server if need be. Without its word, another program may own the socket.
func (c *Client) offersMemory(ctx context.Context) (bool, error) {
	m := c.memory
	if m == nil {
		return false, nil
	}
	m.mutex.Lock()
	offered, askAt := m.offered, m.askAt
	m.mutex.Unlock()
	if offered || time.Now().Before(askAt) {
		return offered, nil
	}
	info, err := c.GetInfo(ctx)
	return info.GetSharedMemory(), err
}

func (m *sharedMemory) setOffered(offered bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.offered, m.askAt = offered, time.Now().Add(askAgainAfter)
}

// allocate returns memory that find knows, or nil if it can make none.
func (m *sharedMemory) allocate(size int) *sharedInput {
	if m == nil {
		return nil
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if len(m.inputs) == mostSharedTensors {
		return nil
	}
	r, err := newRegion(size)
	if err != nil {
		return nil
	}
	m.inputs = append(m.inputs, &sharedInput{region: r})
	return m.inputs[len(m.inputs)-1]
}

func (m *sharedMemory) release(input *sharedInput) error {
	m.mutex.Lock()
	m.inputs = slices.DeleteFunc(m.inputs, func(other *sharedInput) bool { return other == input })
	m.mutex.Unlock()
	input.detach()
	return input.close()
}

func (m *sharedMemory) find(data []byte) (input *sharedInput, offset int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, input := range m.inputs {
		if offset, found := input.offsetOf(data); found {
			return input, offset
		}
	}
	return nil, 0
}

// takeIdle returns a workspace or nil, and the epoch in which the call begins.
func (m *sharedMemory) takeIdle() (w *workspace, epoch int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if last := len(m.idle) - 1; last >= 0 {
		w, m.idle = m.idle[last], m.idle[:last]
	}
	return w, m.epoch
}

func (m *sharedMemory) keep(w *workspace) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.idle = append(m.idle, w)
	size := 0
	for _, idle := range m.idle {
		size += len(idle.memory)
	}
	for ; len(m.idle) > 0 && (size > mostIdleBytes || m.closed.Err() != nil); m.idle = m.idle[1:] {
		size -= len(m.idle[0].memory)
		m.idle[0].close()
	}
}

// detach forgets the server, unless another call has done so since the epoch began.
func (m *sharedMemory) detach(epoch int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if epoch == m.epoch {
		m.detachLocked()
	}
}

func (m *sharedMemory) detachLocked() {
	for _, w := range m.idle {
		w.close()
	}
	for _, input := range m.inputs {
		input.detach()
	}
	m.offered, m.askAt, m.idle = false, time.Time{}, nil
	m.epoch++
}

func (m *sharedMemory) close() {
	m.cancel()
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.detachLocked()
}
