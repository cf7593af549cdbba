package adaptpool

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"

	"google.golang.org/protobuf/proto"

	pb "adaptpool/client/go/adaptpoolv1"
)

// errNotShared means that a job must go another way, although the server is still there.
var errNotShared = errors.New("the memory cannot be shared")

// memoryConn is a connection to PATH.memory, which docs/shared-memory.md describes. The region that
// it has attached is released when it closes.
type memoryConn struct {
	*net.UnixConn
	reader *bufio.Reader
	token  []byte
}

func attach(ctx context.Context, path string, r *region) (*memoryConn, error) {
	dialed, err := new(net.Dialer).DialContext(ctx, "unix", path+".memory")
	if err != nil {
		return nil, err
	}
	conn := &memoryConn{UnixConn: dialed.(*net.UnixConn), reader: bufio.NewReader(dialed)}
	response, err := conn.during(ctx, func() (*pb.MemoryResponse, error) {
		if err := checkOwner(conn.UnixConn, path); err != nil {
			return nil, err
		}
		message, err := frame(&pb.MemoryRequest{Attach: true})
		if err == nil {
			err = r.sendWith(conn.UnixConn, message)
		}
		if err != nil {
			return nil, err
		}
		return conn.receive()
	})
	// The pages come last, when the server has bounded their number.
	if conn.token = response.GetToken(); err == nil && (len(conn.token) == 0 || r.allocatePages() != nil) {
		err = errNotShared
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// during runs an exchange, which fails if ctx ends first. After any error the connection is useless.
func (c *memoryConn) during(
	ctx context.Context, exchange func() (*pb.MemoryResponse, error),
) (*pb.MemoryResponse, error) {
	stop := context.AfterFunc(ctx, func() { c.Close() })
	response, err := exchange()
	if !stop() {
		return nil, ctx.Err()
	}
	return response, err
}

func (c *memoryConn) rangeOf(offset, size int) *pb.SharedBytes {
	return &pb.SharedBytes{Token: c.token, Offset: int64(offset), Size: int64(size)}
}

func frame(request *pb.MemoryRequest) ([]byte, error) {
	length := binary.LittleEndian.AppendUint32(nil, uint32(proto.Size(request)))
	return proto.MarshalOptions{}.MarshalAppend(length, request)
}

func (c *memoryConn) send(request *pb.MemoryRequest) error {
	message, err := frame(request)
	if err == nil {
		_, err = c.Write(message)
	}
	return err
}

// receive returns nil if the job waits for more input.
func (c *memoryConn) receive() (*pb.MemoryResponse, error) {
	var length uint32
	if err := binary.Read(c.reader, binary.LittleEndian, &length); err != nil || length == 0 {
		return nil, err
	}
	message := make([]byte, length)
	if _, err := io.ReadFull(c.reader, message); err != nil {
		return nil, err
	}
	response := &pb.MemoryResponse{}
	return response, proto.Unmarshal(message, response)
}
