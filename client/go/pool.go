package adaptpool

import (
	"context"
	"io"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "adaptpool/client/go/adaptpoolv1"
)

const (
	streamAboveBytes = 4 << 20
	// With its framing a chunk fills the largest of the buffers that gRPC keeps for reuse.
	chunkMessageBytes = 1 << 20
)

// Pool returns one result per spec. The input may have any size, and is sent once.
func (c *Client) Pool(ctx context.Context, request Request) ([]Result, error) {
	j, err := request.encode()
	if err != nil {
		return nil, err
	}
	return c.poolJob(ctx, j)
}

func (c *Client) poolJob(ctx context.Context, j job) ([]Result, error) {
	if results, err := c.share(ctx, j); results != nil || err != nil {
		return results, err
	}
	limit, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	streams := len(j.message.Input.GetData()) > streamAboveBytes || int64(j.size) > limit
	attempt := j.unary
	if streams {
		attempt = j.streamWithin(limit)
	}
	results, err := send(ctx, c, attempt)
	if status.Code(err) != codes.ResourceExhausted {
		return results, err
	}
	// The outputs may be too large for one reply, or a restart may have changed the limit.
	info, infoErr := c.GetInfo(ctx)
	if infoErr != nil {
		return nil, infoErr
	}
	if current := info.GetLimits().GetMaxMessageSize(); !streams || current != limit {
		return send(ctx, c, j.streamWithin(current))
	}
	return nil, err
}

func (j job) unary(ctx context.Context, service pb.PoolingServiceClient) ([]Result, error) {
	response, err := service.Pool(ctx, j.message)
	if err != nil {
		return nil, err
	}
	return decodeResponse(response)
}

// streamWithin returns the RPC that streams the job in messages of at most limit bytes.
func (j job) streamWithin(limit int64) rpc[[]Result] {
	return func(ctx context.Context, service pb.PoolingServiceClient) ([]Result, error) {
		if headerBytes := j.size - len(j.message.Input.GetData()); int64(headerBytes) > limit {
			return nil, errorf(codes.ResourceExhausted, "the specs with their masks, weights and spans take %d bytes, "+
				"but --max-message-size is %d; split the job, or leave cells out by ignore", headerBytes, limit)
		}
		return j.stream(ctx, service, max(1, int(min(limit, chunkMessageBytes))-framingBytes))
	}
}

func (j job) stream(ctx context.Context, service pb.PoolingServiceClient, chunkBytes int) ([]Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := service.PoolStream(ctx)
	if err != nil {
		return nil, err
	}
	// io.EOF means that the server has ended the call, and Recv says why.
	if err := j.upload(stream, chunkBytes); err != nil && err != io.EOF {
		return nil, err
	}
	var r reply
	for {
		part, err := stream.Recv()
		switch {
		case err == io.EOF:
			return r.finish()
		case part.GetHeader() != nil:
			err = r.readResponse(part.GetHeader())
		case err == nil:
			err = r.fill(part.GetChunk())
		}
		if err != nil {
			return nil, err
		}
	}
}

func (j job) upload(stream pb.PoolingService_PoolStreamClient, chunkBytes int) error {
	header := &pb.PoolStreamRequest_Header{Header: j.header()}
	if err := stream.Send(&pb.PoolStreamRequest{Part: header}); err != nil {
		return err
	}
	for data := range slices.Chunk(j.message.Input.GetData(), chunkBytes) {
		chunk := &pb.PoolStreamRequest_Chunk{Chunk: data}
		if err := stream.Send(&pb.PoolStreamRequest{Part: chunk}); err != nil {
			return err
		}
	}
	return stream.CloseSend()
}
