package adaptpool

import (
	"context"
	"math/rand/v2"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "adaptpool/client/go/adaptpoolv1"
)

const (
	firstContactTimeout = 4 * time.Second
	firstBackoff        = 20 * time.Millisecond
	longestBackoff      = time.Second
)

// rpc is one attempt on one replica.
type rpc[T any] func(context.Context, pb.PoolingServiceClient) (T, error)

// send tries each replica in turn, with a pause after each round, while all are Unavailable.
func send[T any](ctx context.Context, c *Client, attempt rpc[T]) (reply T, err error) {
	var giveUp time.Time
	firstContact := c.maxMessageSize.Load() == 0
	if firstContact {
		giveUp = time.Now().Add(firstContactTimeout)
	}
	replicas := len(c.replicas)
	turn := int(c.turn.Add(1) % uint32(replicas))
	for backoff := firstBackoff; ; backoff = min(2*backoff, longestBackoff) {
		roundStart := time.Now()
		for tried := range replicas {
			try := attempt
			if firstContact {
				left := max(250*time.Millisecond, time.Until(giveUp))
				try = answeredWithin(left/time.Duration(replicas-tried), attempt)
			}
			reply, err = try(ctx, pb.NewPoolingServiceClient(c.replicas[(turn+tried)%replicas]))
			cancelledHere := status.Code(err) == codes.Canceled && (ctx.Err() == context.Canceled || c.closed.Load())
			if cancelledHere || !isTransient(err) {
				return reply, fromStatus(err)
			}
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(c.retryFor)
		} else if !firstContact {
			giveUp = giveUp.Add(time.Since(roundStart)) // Only the pauses use up retryFor.
		}
		cause := status.Convert(err).Message()
		if time.Until(giveUp) <= 0 {
			return reply, errorf(codes.Unavailable, "%s is unavailable: %s", c.target, cause)
		}
		select {
		case <-time.After(min(backoff/2+rand.N(backoff/2), time.Until(giveUp))):
		case <-ctx.Done():
			return reply, errorf(status.FromContextError(ctx.Err()).Code(),
				"%v while %s was unavailable: %s", ctx.Err(), c.target, cause)
		}
	}
}

// isTransient allows for gRPC having other codes than Unavailable for calls that a server drops as
// it stops or runs short of memory.
func isTransient(err error) bool {
	s := status.Convert(err)
	return s.Code() == codes.Unavailable || s.Code() == codes.Canceled ||
		s.Code() == codes.Unknown && strings.Contains(s.Message(), "Stream removed") ||
		s.Code() == codes.ResourceExhausted && strings.Contains(s.Message(), "RST_STREAM")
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
