package adaptpool

import (
	"context"
	"image"
	"image/draw"

	"google.golang.org/grpc/codes"
)

// PoolImage pools each channel of an image to size, by any reduction but Sum. Means are rounded to
// nearest even. A whole [image.RGBA] is sent as it lies, and any other image is converted to one.
func PoolImage(
	ctx context.Context, c *Client, input image.Image, reduction Reduction, size image.Point,
) (*image.RGBA, error) {
	if reduction == Sum {
		return nil, errorf(codes.InvalidArgument, "reduction is sum, which an image cannot hold")
	}
	spec := Spec{Reduction: reduction, OutputSize: []int{size.Y, size.X}, ChannelsLast: true}
	if reduction == Avg {
		spec.OutputDtype = DtypeOf[uint8]()
	}
	pixels, _, err := poolOne(ctx, c, pixelsOf(input), spec)
	if err != nil {
		return nil, err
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
