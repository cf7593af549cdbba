package adaptpool

import (
	"context"

	pb "adaptpool/client/go/adaptpoolv1"
)

// These reports are the service's own messages. The .proto describes their fields.
type (
	// ServerInfo holds a server's version and limits.
	ServerInfo = pb.GetInfoResponse
	// AxisExplanation holds an axis's windows, and the fixed pool that equals them if there is one.
	AxisExplanation = pb.AxisExplanation
)

// Explain describes the adaptive pooling of 1 to 3 axes. An output size may be [KeepSize].
func (c *Client) Explain(ctx context.Context, inputSize, outputSize []int) ([]*AxisExplanation, error) {
	if _, err := c.connect(ctx); err != nil {
		return nil, err
	}
	request := &pb.ExplainRequest{InputSize: toInt64s(inputSize), OutputSize: toInt64s(outputSize)}
	response, err := send(ctx, c, func(ctx context.Context, s pb.PoolingServiceClient) (*pb.ExplainResponse, error) {
		return s.Explain(ctx, request)
	})
	return response.GetAxes(), err
}

// GetInfo asks one server of the target for its version and limits.
func (c *Client) GetInfo(ctx context.Context) (*ServerInfo, error) {
	info, err := send(ctx, c, func(ctx context.Context, s pb.PoolingServiceClient) (*ServerInfo, error) {
		return s.GetInfo(ctx, &pb.GetInfoRequest{})
	})
	if err == nil {
		c.maxMessageSize.Store(info.GetLimits().GetMaxMessageSize())
		if c.memory != nil {
			c.memory.setOffered(info.GetSharedMemory())
		}
	}
	return info, err
}

// connect returns the server's message limit, and asks for it if no server has answered yet.
func (c *Client) connect(ctx context.Context) (int64, error) {
	if limit := c.maxMessageSize.Load(); limit > 0 {
		return limit, nil
	}
	info, err := c.GetInfo(ctx)
	return info.GetLimits().GetMaxMessageSize(), err
}
