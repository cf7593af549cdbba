"""Pooling a NumPy masked array by its mask, into masked arrays."""

from typing import Any

import numpy as np

from adaptpool._arrays import Array
from adaptpool._errors import InvalidArgumentError
from adaptpool._request import Result
from adaptpool._spec import Fields, check_mask


class MaskedJob:
    """The specs to run in place of the caller's, whose counts tell the windows with no cell."""

    def __init__(self, input: Array, specs: list[Fields]) -> None:
        # NumPy's default fill value has a dtype of its own, which the array's may not hold.
        fill = input.masked.fill_value
        self._fill_value = (
            None if fill == np.ma.MaskedArray(np.empty(0, input.masked.dtype)).fill_value else fill
        )
        for i, spec in enumerate(specs):
            if "mask" in spec:
                raise InvalidArgumentError(
                    f"specs[{i}].mask is set, but the input is a masked array: use one of the masks"
                )
        added: Fields = {"return_counts": True}
        if input.masked.mask is not np.ma.nomask:
            added["mask"] = check_mask(~input.masked.mask, "input.mask")
        self._callers = specs
        self.specs = [spec | added for spec in specs]

    def mask_results(self, results: list[Result[Any]]) -> list[Result[Any]]:
        return list(map(self._mask, results, self._callers))

    def _mask(self, result: Any, spec: Fields) -> Result[Any]:
        empty = result.counts < max(spec.get("min_count", 1), 1)
        return Result(
            np.ma.MaskedArray(result.output, empty, fill_value=self._fill_value),
            None if result.indices is None else np.ma.MaskedArray(result.indices, empty.copy()),
            result.counts if spec.get("return_counts") else None,
        )
