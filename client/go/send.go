package adaptpool

import (
	"context"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "adaptpool/client/go/adaptpoolv1"
	"adaptpool/client/go/internal/retries"
)

// rpc is one attempt on one replica.
type rpc[T any] func(context.Context, pb.PoolingServiceClient) (T, error)

// send tries each replica in turn, with a pause after each round, while all fail for now.
func send[T any](ctx context.Context, c *Client, attempt rpc[T]) (reply T, err error) {
	r := retries.Retries{Target: c.target, RetryFor: c.retryFor, Connected: c.maxMessageSize.Load() > 0}
	ctx = c.withMetadata(ctx)
	replicas := len(c.replicas)
	turn := int(c.turn.Add(1) % uint32(replicas))
	for {
		start := time.Now()
		for tried := range replicas {
			try := attempt
			if !r.Connected {
				left := max(250*time.Millisecond, r.ContactLeft()-time.Since(start))
				try = answeredWithin(left/time.Duration(replicas-tried), attempt)
			}
			reply, err = try(ctx, pb.NewPoolingServiceClient(c.replicas[(turn+tried)%replicas]))
			cancelledHere := status.Code(err) == codes.Canceled && (ctx.Err() == context.Canceled || c.closed.Load())
			if cancelledHere || !retries.IsTransient(status.Convert(err)) {
				return reply, fromStatus(err)
			}
		}
		cause := status.Convert(err).Message()
		pause, again := r.Pause(time.Since(start), rand.Float64())
		if !again {
			return reply, fromStatus(r.Error(cause, false))
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			if ctx.Err() == context.Canceled {
				return reply, errorf(codes.Canceled, "%v", ctx.Err())
			}
			return reply, fromStatus(r.Error(cause, true))
		}
	}
}

// answeredWithin makes an attempt Unavailable if it takes longer than patience.
func answeredWithin[T any](patience time.Duration, attempt rpc[T]) rpc[T] {
	return func(ctx context.Context, service pb.PoolingServiceClient) (T, error) {
		bounded, cancel := context.WithCancel(ctx)
		defer cancel()
		defer time.AfterFunc(patience, cancel).Stop()
		reply, err := attempt(bounded, service)
		if err != nil && bounded.Err() != nil && ctx.Err() == nil {
			err = errorf(codes.Unavailable, "it does not answer")
		}
		return reply, err
	}
}
