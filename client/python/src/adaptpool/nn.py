"""PyTorch's six adaptive pooling layers, computed in this process or by a server.

They are plain callables with no parameters and no gradients, and need no PyTorch. Those of
`adaptpool.torch` go inside a model.
"""

from __future__ import annotations

import functools
import os
import re
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from adaptpool import _functions
from adaptpool._errors import InvalidArgumentError
from adaptpool._spec import Size, flag

if TYPE_CHECKING:
    from adaptpool._client import Client


@functools.cache
def _shared_client(target: str) -> Client:
    from adaptpool._client import Client

    return Client(target)


class _AdaptivePool:
    _reduction: ClassVar[str] = "avg"
    _axes: ClassVar[int]
    return_indices = False
    index_dtype = "int64"

    def __init__(
        self,
        output_size: Size,
        name: str | None = None,
        *,
        axis: int | None = None,
        channels_last: bool = False,
        client: Client | None = None,
    ) -> None:
        """Without `client`, calls go to $ADAPTPOOL_SERVER if it is set, or else run here."""
        _functions.sizes_for(output_size, self._axes)
        if flag(channels_last, "channels_last") and axis is not None:
            raise InvalidArgumentError("a layer may have axis or channels_last, but not both")
        # Paddle and Keras have the layout in this position.
        if re.fullmatch("N[DHWL]+C|channels_last", str(name), re.IGNORECASE):
            raise InvalidArgumentError(
                f"name is {name!r}, which is a layout and no label: pass channels_last=True"
            )
        self.output_size = output_size
        self.name = name
        self.axis = axis
        self.channels_last = channels_last
        self.client = client

    def __call__(self, input: Any, **options: Any) -> Any:
        """`options` are those of the function that vary by call, such as `lengths` and `mask`."""
        target = os.environ.get("ADAPTPOOL_SERVER")
        function = getattr(_functions, f"adaptive_{self._reduction}_pool{self._axes}d")
        client = options.get("client") or self.client
        options["client"] = client or (_shared_client(target) if target else None)
        own = {"name": self.name, "axis": self.axis, "channels_last": self.channels_last}
        options.setdefault("index_dtype", self.index_dtype)
        return function(input, self.output_size, self.return_indices, **own, **options)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(output_size={self.output_size!r})"


class _AdaptiveMaxPool(_AdaptivePool):
    _reduction = "max"

    def __init__(
        self,
        output_size: Size,
        return_indices: bool = False,
        name: str | None = None,
        *,
        axis: int | None = None,
        channels_last: bool = False,
        index_dtype: Literal["int64", "int32"] = "int64",
        client: Client | None = None,
    ) -> None:
        """With `return_indices`, a call returns the pair (output, indices)."""
        super().__init__(output_size, name, axis=axis, channels_last=channels_last, client=client)
        self.return_indices = flag(return_indices, "return_indices")
        self.index_dtype = index_dtype


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """As `torch.nn.AdaptiveMaxPool1d`."""

    _axes = 1


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """As `torch.nn.AdaptiveMaxPool2d`."""

    _axes = 2


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """As `torch.nn.AdaptiveMaxPool3d`."""

    _axes = 3


class AdaptiveAvgPool1d(_AdaptivePool):
    """As `torch.nn.AdaptiveAvgPool1d`."""

    _axes = 1


class AdaptiveAvgPool2d(_AdaptivePool):
    """As `torch.nn.AdaptiveAvgPool2d`."""

    _axes = 2


class AdaptiveAvgPool3d(_AdaptivePool):
    """As `torch.nn.AdaptiveAvgPool3d`."""

    _axes = 3
