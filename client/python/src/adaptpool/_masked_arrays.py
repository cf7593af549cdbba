"""Pooling a NumPy masked array by its mask, into masked arrays."""

from typing import Any

import numpy as np

from adaptpool._arrays import Array
from adaptpool._errors import InvalidArgumentError
from adaptpool._request import Result
from adaptpool._spec import Fields, check_mask


class MaskedJob:
    """The specs to run in place of the caller's, and the way back from their results.

    A window with no cell is known by its index of -1. So max and min are asked for their indices,
    and any other spec is followed, after all of the caller's, by a max over the same windows.
    """

    def __init__(self, input: Array, specs: list[Fields]) -> None:
        # NumPy's default fill value has a dtype of its own, which the array's may not hold.
        fill = input.masked.fill_value
        self._fill_value = (
            None if fill == np.ma.MaskedArray(np.empty(0, input.masked.dtype)).fill_value else fill
        )
        self._wants_indices = [spec.get("return_indices", False) for spec in specs]
        for i, spec in enumerate(specs):
            if "mask" in spec:
                raise InvalidArgumentError(
                    f"specs[{i}].mask is set, but the input is a masked array: use one of the masks"
                )
        if input.masked.mask is not np.ma.nomask:
            kept = check_mask(~input.masked.mask, "input.mask")
            specs = [spec | {"mask": kept} for spec in specs]
        indexed = {"return_indices": True}
        self.specs = [spec | indexed if _has_indices(spec) else spec for spec in specs]
        self.specs += [s | indexed | {"reduction": "max"} for s in specs if not _has_indices(s)]

    def mask_results(self, results: list[Result[Any]]) -> list[Result[Any]]:
        added = iter(results[len(self._wants_indices) :])
        masked = []
        for result, wants_indices in zip(results, self._wants_indices, strict=False):
            indices: Any = next(added).indices if result.indices is None else result.indices
            output = np.ma.MaskedArray(result.output, indices < 0, fill_value=self._fill_value)
            masked_indices = np.ma.MaskedArray(indices, indices < 0) if wants_indices else None
            masked.append(Result(output, masked_indices))
        return masked


def _has_indices(spec: Fields) -> bool:
    return spec["reduction"] in ("max", "min")
