package adaptpool

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "adaptpool/client/go/adaptpoolv1"
)

const (
	batchItems = 1024
	// A larger job is done sooner alone, in shared memory, than it is sent in a batch.
	batchBytesBesideSharedMemory = 256 << 10
)

// Outcome holds the results of one request of a batch, or the error that it alone failed with.
type Outcome struct {
	Results []Result
	Err     error
}

type batchItem struct {
	job
	outcome *Outcome
}

// PoolBatch returns one outcome per request. Small requests travel together, in as many calls as
// the server's limits require. A failure of the whole batch, such as a deadline, is the error.
func (c *Client) PoolBatch(ctx context.Context, requests []Request) ([]Outcome, error) {
	outcomes := make([]Outcome, len(requests))
	var items []batchItem
	for i, request := range requests {
		if j, err := request.encode(); err != nil {
			outcomes[i].Err = err
		} else {
			items = append(items, batchItem{j, &outcomes[i]})
		}
	}
	for len(items) > 0 {
		limit, err := c.connect(ctx)
		if err != nil {
			return nil, err
		}
		if offered, err := c.offersMemory(ctx); err != nil {
			return nil, err
		} else if offered {
			limit = min(limit, batchBytesBesideSharedMemory)
		}
		count := countFitting(items, int(min(limit, streamAboveBytes)))
		if err := c.poolGroup(ctx, items[:count]); err != nil {
			return nil, err
		}
		items = items[count:]
	}
	return outcomes, nil
}

// countFitting returns how many of the first items fit capacity bytes together, and at least 1.
func countFitting(items []batchItem, capacity int) int {
	for i, item := range items {
		if capacity -= item.size; capacity < 0 || i == batchItems {
			return max(1, i)
		}
	}
	return len(items)
}

// poolGroup pools items in one batch, or in halves if the server cannot take them together.
func (c *Client) poolGroup(ctx context.Context, items []batchItem) error {
	if len(items) == 1 {
		return c.poolAlone(ctx, items[0])
	}
	request := &pb.PoolBatchRequest{}
	for _, item := range items {
		request.Requests = append(request.Requests, item.message)
	}
	response, err := send(ctx, c, func(ctx context.Context, s pb.PoolingServiceClient) (*pb.PoolBatchResponse, error) {
		return s.PoolBatch(ctx, request)
	})
	switch status.Code(err) {
	case codes.OK:
		return c.readBatch(ctx, items, response.Items)
	case codes.ResourceExhausted:
		if err := c.poolGroup(ctx, items[:len(items)/2]); err != nil {
			return err
		}
		return c.poolGroup(ctx, items[len(items)/2:])
	default:
		return err
	}
}

func (c *Client) readBatch(ctx context.Context, items []batchItem, replies []*pb.BatchItem) error {
	if len(replies) != len(items) {
		return errorf(codes.Internal, "%d requests got %d replies", len(items), len(replies))
	}
	for i, reply := range replies {
		outcome := items[i].outcome
		switch code := codes.Code(reply.Code); code {
		case codes.OK:
			outcome.Results, outcome.Err = decodeResponse(reply.Response)
		case codes.ResourceExhausted: // Alone, the job may yet fit, as a stream.
			if err := c.poolAlone(ctx, items[i]); err != nil {
				return err
			}
		default:
			outcome.Err = &Error{Code: code, Message: reply.Message}
		}
	}
	return nil
}

func (c *Client) poolAlone(ctx context.Context, item batchItem) error {
	results, err := c.poolJob(ctx, item.job)
	switch status.Code(err) {
	case codes.OK, codes.InvalidArgument, codes.ResourceExhausted, codes.NotFound, codes.FailedPrecondition:
		*item.outcome = Outcome{Results: results, Err: err}
		return nil
	default:
		return err
	}
}
