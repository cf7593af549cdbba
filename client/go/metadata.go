package adaptpool

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"google.golang.org/grpc/metadata"
)

var (
	headerKey  = regexp.MustCompile(`^[\w.-]+$`)
	headerText = regexp.MustCompile(`^[ -~]*$`)
)

// checkMetadata shows neither a value nor a malformed key, since either may hold a secret.
func checkMetadata(headers metadata.MD) error {
	for key, values := range headers {
		switch {
		case !headerKey.MatchString(key):
			return errors.New("a key of metadata may hold only letters, digits and ._-")
		case strings.HasSuffix(key, "-bin"): // Any bytes will do, also in gRPC's keys for tracing.
		case strings.HasPrefix(key, "grpc-"):
			return fmt.Errorf("the metadata %s is gRPC's own", key)
		case !headerText.MatchString(strings.Join(values, "")):
			return fmt.Errorf("the metadata %s must be printable ASCII, with no line break", key)
		}
	}
	return nil
}

// withMetadata adds the client's headers beneath the context's. Those are left for gRPC to check,
// since a gateway's context often holds all that it received, gRPC's own keys too.
func (c *Client) withMetadata(ctx context.Context) context.Context {
	if len(*c.metadata) == 0 {
		return ctx
	}
	own, _ := metadata.FromOutgoingContext(ctx)
	merged := maps.Clone(*c.metadata)
	maps.Copy(merged, own)
	return metadata.NewOutgoingContext(ctx, merged)
}
