// Package adaptpool is the Go client of an adaptpool server.
//
//	client, err := adaptpool.NewClient("127.0.0.1:50051")
//	x := adaptpool.Tensor[float32]{Shape: []int{1, 64, 8, 9}, Data: values}
//	y, err := adaptpool.AdaptiveAvgPool(ctx, client, x, 5, 7)
//
// A call's deadline is its context's, and covers its retries. The context's outgoing metadata is sent.
package adaptpool

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"

	"adaptpool/client/go/internal/retries"
)

// Client calls the servers of one target. Goroutines may share it.
type Client struct {
	target   string
	retryFor time.Duration
	metadata *metadata.MD // A pointer, so that printing a client shows no token.
	replicas []*grpc.ClientConn
	memory   *sharedMemory
	turn     atomic.Uint32
	closed   atomic.Bool
	// maxMessageSize is the server's limit on a request, and 0 until a server has answered.
	maxMessageSize atomic.Int64
}

type options struct {
	retryFor time.Duration
	metadata metadata.MD
	tls      *TLSFiles
	dial     []grpc.DialOption
}

// Option configures a [Client].
type Option func(*options)

// WithRetryFor sets how long a call is retried while the servers are busy or gone. The default is
// a minute. A client that has never reached a server also gives up after 4 s.
func WithRetryFor(duration time.Duration) Option {
	return func(o *options) { o.retryFor = duration }
}

// WithTLS turns TLS on. The client never falls back to plaintext.
func WithTLS(files TLSFiles) Option {
	return func(o *options) { o.tls = &files }
}

// WithMetadata sends these headers with every call, such as a gateway's token. The outgoing metadata
// of a call's context adds to them, or replaces those with its keys.
func WithMetadata(headers map[string]string) Option {
	return func(o *options) { o.metadata = metadata.New(headers) }
}

// WithDialOptions passes options on to gRPC, such as interceptors.
func WithDialOptions(dial ...grpc.DialOption) Option {
	return func(o *options) { o.dial = append(o.dial, dial...) }
}

// NewClient takes any gRPC target, or "A,B" for replicas. Calls go round-robin over all of their
// addresses. It checks the options and the TLS files, and leaves connecting to the first call.
func NewClient(target string, opts ...Option) (*Client, error) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		return nil, errors.New("adaptpool: big-endian machines are not supported")
	}
	o := options{retryFor: time.Minute}
	for _, opt := range opts {
		opt(&o)
	}
	dial, err := o.dialOptions()
	if err := errors.Join(err, checkMetadata(o.metadata)); err != nil {
		return nil, fmt.Errorf("adaptpool: %w", err)
	}
	c := &Client{target: target, retryFor: o.retryFor, metadata: &o.metadata}
	if o.tls == nil {
		c.memory = newSharedMemory(target)
	}
	// Processes that make one call each must not all pick the first replica.
	c.turn.Store(rand.Uint32())
	// Other languages' gRPC has these two schemes for lists of addresses.
	addresses := strings.TrimPrefix(strings.TrimPrefix(target, "ipv4:"), "ipv6:")
	for address := range strings.SplitSeq(addresses, ",") {
		if err := c.addReplica(strings.TrimSpace(address), dial); err != nil {
			return nil, errors.Join(fmt.Errorf("adaptpool: target %q: %w", target, err), c.Close())
		}
	}
	return c, nil
}

// Close closes the connections, and so cancels calls in flight.
func (c *Client) Close() error {
	c.closed.Store(true)
	if c.memory != nil {
		c.memory.close()
	}
	var errs []error
	for _, replica := range c.replicas {
		errs = append(errs, replica.Close())
	}
	return errors.Join(errs...)
}

func (c *Client) addReplica(address string, dial []grpc.DialOption) error {
	if address == "" {
		return errors.New("must be an address or a list such as A,B")
	}
	if isLocal(address) {
		dial = append([]grpc.DialOption{grpc.WithNoProxy()}, dial...)
	}
	replica, err := grpc.NewClient(address, dial...)
	if err == nil {
		c.replicas = append(c.replicas, replica)
	}
	return err
}

var aroundHost = regexp.MustCompile(`^(dns|passthrough):(//[^/]*)?/?|:\d+$`)

// isLocal reports whether a target names this machine, which to a proxy would mean the proxy's own.
func isLocal(target string) bool {
	host := strings.ToLower(strings.Trim(aroundHost.ReplaceAllString(target, ""), "[]."))
	ip := net.ParseIP(host)
	return ip.IsLoopback() || ip.IsUnspecified() || strings.HasSuffix("."+host, ".localhost")
}

func (o options) dialOptions() ([]grpc.DialOption, error) {
	security := insecure.NewCredentials()
	if o.tls != nil {
		var err error
		if security, err = newReloadingTLS(*o.tls); err != nil {
			return nil, err
		}
	}
	return append([]grpc.DialOption{
		grpc.WithTransportCredentials(security),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		// This spares a DNS query for TXT records, which may take seconds to fail.
		grpc.WithDisableServiceConfig(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		// A restarted server gets calls within a second, and a silent one holds none for long.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{
				BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second,
			},
			MinConnectTimeout: retries.FirstContact,
		}),
		// A call with no deadline must not wait for ever on a server whose machine is gone.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second}),
		grpc.WithWriteBufferSize(256 << 10),
	}, o.dial...), nil
}
