"""Writes this folder's feature maps. Needs timm and scikit-image; README.md has the credits."""

from pathlib import Path

import numpy as np
import skimage.data
import skimage.transform
import timm
import torch

# Each photograph is scaled to this height and width, which keeps its proportions and keeps the
# three maps under 300 KB together.
PHOTOGRAPHS = {"astronaut": (256, 256), "chelsea": (256, 384), "coffee": (277, 416)}


def main() -> None:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model)
    for name, size in PHOTOGRAPHS.items():
        pixels = skimage.transform.resize(getattr(skimage.data, name)(), size, anti_aliasing=True)
        pixels = (pixels - config["mean"]) / config["std"]
        with torch.inference_mode():
            features = model.forward_features(torch.tensor(pixels).permute(2, 0, 1)[None].float())
        np.save(Path(__file__).with_name(f"{name}.npy"), features.half().contiguous().numpy())


if __name__ == "__main__":
    main()
