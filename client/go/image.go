package adaptpool

import (
	"context"
	"image"
	"image/draw"
	"math"

	"google.golang.org/grpc/codes"
)

// PoolImage pools each channel of an image to size, by Max, Min or Avg. Means are rounded to the
// nearest level. A whole [image.RGBA] is sent as it lies, and any other image is converted to one.
func PoolImage(
	ctx context.Context, c *Client, input image.Image, reduction Reduction, size image.Point,
) (*image.RGBA, error) {
	if reduction == Sum {
		return nil, errorf(codes.InvalidArgument, "reduction is sum, which an image cannot hold")
	}
	spec := Spec{Reduction: reduction, OutputSize: []int{size.Y, size.X}, ChannelsLast: true}
	results, err := c.Pool(ctx, Request{Input: pixelsOf(input), Specs: []Spec{spec}})
	if err != nil {
		return nil, err
	}
	var pixels Tensor[uint8]
	switch output := results[0].Output.(type) {
	case Tensor[uint8]:
		pixels = output
	case Tensor[float32]:
		pixels = Tensor[uint8]{Shape: output.Shape, Data: make([]uint8, len(output.Data))}
		for i, mean := range output.Data {
			pixels.Data[i] = uint8(math.RoundToEven(float64(mean)))
		}
	}
	if len(pixels.Shape) != 3 {
		return nil, errorf(codes.Internal, "the reply holds no image")
	}
	height, width := pixels.Shape[0], pixels.Shape[1]
	return &image.RGBA{Pix: pixels.Data, Stride: 4 * width, Rect: image.Rect(0, 0, width, height)}, nil
}

func pixelsOf(input image.Image) Tensor[uint8] {
	bounds := input.Bounds()
	rgba, ok := input.(*image.RGBA)
	if !ok || rgba.Stride != 4*bounds.Dx() {
		rgba = image.NewRGBA(bounds)
		draw.Draw(rgba, bounds, input, bounds.Min, draw.Src)
	}
	return Tensor[uint8]{Shape: []int{bounds.Dy(), bounds.Dx(), 4}, Data: rgba.Pix[:bounds.Dy()*rgba.Stride]}
}
