import pickle

import numpy as np
import pytest

from adaptpool import nn


@pytest.fixture(params=["in_process", "on_a_server"])
def where(request, monkeypatch):
    """A layer's `client`."""
    monkeypatch.delenv("ADAPTPOOL_SERVER", raising=False)
    return None if request.param == "in_process" else request.getfixturevalue("client")


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize(("kind", "reduce"), [("Max", np.max), ("Avg", np.mean)])
def test_each_layer_pools_its_number_of_axes(where, kind, reduce, axes):
    x = np.arange(32.0).reshape(2, 2, 2, 4)
    layer = getattr(nn, f"Adaptive{kind}Pool{axes}d")(1, client=where)
    expected = reduce(x, axis=tuple(range(-axes, 0)), keepdims=True)
    np.testing.assert_array_equal(layer(x), expected)
    assert layer(x).dtype == expected.dtype


def test_a_layer_returns_indices_on_request(where):
    layer = nn.AdaptiveMaxPool1d(output_size=16, return_indices=True, name=None, client=where)
    y, i = layer(np.arange(32.0).reshape(1, 1, 32))
    assert y.tolist() == i.tolist() == [[list(range(1, 32, 2))]]


@pytest.mark.parametrize(
    ("size", "options", "shape"),
    [
        ([None, 2], {}, (2, 3, 4, 2)),
        (None, {}, (2, 3, 4, 5)),
        (np.array([1, 2]), {"channels_last": True}, (2, 1, 2, 5)),
        (np.int64(1), {"axis": 0}, (1, 1, 4, 5)),
    ],
)
def test_sizes_and_axes_choose_the_shape(where, size, options, shape):
    layer = nn.AdaptiveAvgPool2d(size, client=where, **options)
    assert layer(np.ones((2, 3, 4, 5))).shape == shape


@pytest.mark.parametrize("size", [(), [7], (1, 2, 3), -1, (2, -1), 2.0, "77"])
def test_a_wrong_size_is_refused_when_the_layer_is_made(size):
    with pytest.raises(ValueError, match="output_size"):
        nn.AdaptiveMaxPool2d(size)


def test_a_wrong_input_is_a_value_error_with_the_servers_message(where):
    with pytest.raises(ValueError, match=r"\[8,9\]"):
        nn.AdaptiveMaxPool3d(1, client=where)(np.ones((8, 9)))


def test_a_layer_without_a_client_follows_the_environment(server, client, monkeypatch):
    layer = pickle.loads(pickle.dumps(nn.AdaptiveAvgPool1d(1)))
    monkeypatch.setenv("ADAPTPOOL_SERVER", server.address)
    assert layer(np.array([[1.0, 3.0, 9.0]]), lengths=[2]).tolist() == [[2]]
    monkeypatch.setenv("ADAPTPOOL_SERVER", f"{server.address},")
    with pytest.raises(ValueError, match="a list such as A,B"):
        layer(np.ones(2))
    assert layer(np.ones(2), client=client).tolist() == [1]


@pytest.mark.parametrize("options", [{"timeout": float("inf")}, {"name": "caf\udce9.npy"}])
def test_an_endless_timeout_and_an_undecodable_name_are_taken(pooler, options):
    assert pooler.adaptive_max_pool1d(np.array([1, 2]), 1, **options).tolist() == [2]


@pytest.mark.parametrize(
    ("layer", "layout", "advice"),
    [
        (nn.AdaptiveAvgPool1d, "NLC", "channels_last=True"),
        (nn.AdaptiveAvgPool2d, "NHWC", "channels_last=True"),
        (nn.AdaptiveAvgPool3d, "NDHWC", "channels_last=True"),
        (nn.AdaptiveAvgPool2d, "channels_last", "channels_last=True"),
        (nn.AdaptiveMaxPool2d, "NHWC", "return_indices is 'NHWC'"),
    ],
)
def test_a_layout_in_paddles_position_is_refused(layer, layout, advice):
    with pytest.raises(ValueError, match=advice):
        layer(2, layout)


@pytest.mark.parametrize("function", ["adaptive_max_pool2d", "adaptive_avg_pool2d"])
def test_a_function_refuses_a_layout_in_paddles_position(pooler, function):
    with pytest.raises(ValueError, match="return_indices is 'NHWC'"):
        getattr(pooler, function)(np.ones((1, 4, 4, 3)), 2, "NHWC")


def test_a_layout_is_no_value_for_channels_last():
    with pytest.raises(ValueError, match="channels_last is 'NCHW'"):
        nn.AdaptiveAvgPool2d(2, channels_last="NCHW")


def test_a_call_may_leave_cells_out(where):
    layer = nn.AdaptiveAvgPool1d(1, channels_last=True, client=where)
    x = np.array([[[9.0], [1.0], [np.nan], [3.0]]])
    assert layer(x, mask=[[False, True, True, True]], ignore=np.nan).tolist() == [[[2]]]
