"""Files as people save them give the results of clean ones, and the rest are refused clearly."""

import io
import json
import os
import pickle
import resource
import struct
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

from tests.client.cli.folders import files_in
from tests.client.cli.reference import adaptive, assert_mean, assert_same, max_pool, random, saved

MAX = "--op max2d --size 3,4"
X = random(2, 3, 8, 9)
DTYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


def npy_bytes(header, data=b"", alignment=64):
    header += " " * (-(len(header) + 11) % alignment) + "\n"
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def claiming(shape):
    return npy_bytes(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}", bytes(64))


def safetensors_bytes(header, data=b""):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def zip_bytes(members, compression=zipfile.ZIP_STORED, **false_fields):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
            for field, value in false_fields.items():
                setattr(archive.getinfo(name), field, value)
    return file.getvalue()


def save_archive(path, tensors):
    if path.endswith(".npz"):
        np.savez(path, **tensors)
    else:
        save_file(tensors, path)


def load_archive(path):
    if not path.endswith(".npz"):
        return load_file(path)
    with np.load(path) as archive:
        return dict(archive)


@pytest.fixture(params=["npz", "safetensors"])
def ext(request):
    return request.param


def test_every_dtype_order_and_byte_order_reads_like_a_clean_file(pool_anywhere):
    arrays = {
        f"{order}{endian == '>'}{code}": np.asarray(X, endian + code, order=order)
        for code in DTYPES
        for endian in "<>"
        for order in "CF"
    }
    os.mkdir("in")
    for name, array in arrays.items():
        np.save(f"in/{name}.npy", array)
    np.savez("in/stored.npz", **arrays)
    np.savez_compressed("in/deflated.npz", **arrays)
    pool_anywhere(f"{MAX} --indices in -o out", *(f"--tensor={name}" for name in arrays))
    loose = {path.stem: np.load(path) for path in Path("out").glob("*.npy")}
    for outputs in (loose, load_archive("out/stored.npz"), load_archive("out/deflated.npz")):
        for name, array in arrays.items():
            values, indices = adaptive(array, "max", 3, 4)
            assert_same(outputs[name], values)
            assert_same(outputs[name + ".indices"], indices)


@pytest.mark.parametrize(
    ("shape", "dtype", "save"),
    [
        ((3, 37, 211, 263), ">f4", np.save),
        ((4500, 1, 4100), "u1", np.save),
        ((2, 1_200_001, 2), ">i4", np.savez),
    ],
)
def test_fortran_order_past_one_box_is_transposed_on_disk(pool_anywhere, shape, dtype, save):
    x = random(*shape, dtype=dtype)
    name = "x.npy" if save is np.save else "x.npz"
    save(name, np.asfortranarray(x))
    pool_anywhere(f"--op max1d --size none {name} -o out/")
    assert files_in("out") == [name]
    y = np.load(f"out/{name}") if save is np.save else load_archive(f"out/{name}")["arr_0"]
    assert np.array_equal(y, x)


def test_a_large_compressed_big_endian_member_is_streamed(pool_anywhere):
    x = np.tile(random(1, 501, 1003, dtype=">f8"), (2, 1, 1))
    Path("x.npz").write_bytes(zip_bytes({"x.npy": saved(np.save, x)}, zipfile.ZIP_DEFLATED))
    pool_anywhere("--op avg2d --size 3 x.npz -o y.npz")
    assert_mean(load_archive("y.npz")["x"], adaptive(x, "avg", 3, 3)[0], np.float64)


@pytest.mark.parametrize(
    "content",
    [
        *(saved(np.lib.format.write_array, X, version=(major, 0)) for major in (1, 2, 3)),
        npy_bytes(
            "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L, 8L, 9L), }", X.tobytes(), 16
        ),
        npy_bytes('{"shape":(2,3,8,9,),u"fortran_order":False,"descr":"=f4"}', X.tobytes(), 1),
    ],
    ids=["1.0", "2.0", "3.0", "python 2", "other writer"],
)
def test_all_npy_headers_give_the_bytes_of_a_clean_file(pool, content):
    Path("x.npy").write_bytes(content)
    pool(f"{MAX} x.npy -o y.npy")
    assert Path("y.npy").read_bytes() == saved(np.save, max_pool(X, 3, 4))


def test_bool_reads_as_uint8(pool, ext):
    save_archive(f"x.{ext}", {"mask": X > 90})
    pool(f"{MAX} x.{ext} -o y.{ext}")
    assert_same(load_archive(f"y.{ext}")["mask"], max_pool((X > 90).astype(np.uint8), 3, 4))


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_numpys_bfloat16_needs_the_flag(pool, name):
    x = X.astype(ml_dtypes.bfloat16)
    (np.save if name == "x.npy" else np.savez)(name, x)
    assert "--dtype bfloat16" in pool.refusal(f"{MAX} {name} -o out/")
    pool(f"{MAX} --dtype bfloat16 {name} -o out/")
    y = np.load("out/x.npy") if name == "x.npy" else load_archive("out/x.npz")["arr_0"]
    assert_same(y.view(ml_dtypes.bfloat16).astype(np.float32), max_pool(X, 3, 4))


def test_the_bfloat16_flag_leaves_integers_alone_and_says_so(pool):
    np.save("x.npy", X.astype(np.uint16))
    assert "as integers" in pool(f"{MAX} --dtype bfloat16 x.npy -o y.npy").stderr
    assert np.load("y.npy").dtype == np.uint16


def test_safetensors_keep_dtypes_and_metadata_and_come_out_aligned(pool_anywhere):
    tensors = {str(dtype): X[0, :1].astype(dtype) for dtype in [*DTYPES, ml_dtypes.bfloat16]}
    metadata = {"format": "pt", "名前": 'a "quoted"\nline'}
    save_file(tensors, "x.safetensors", metadata)
    picks = [f"--tensor={name}" for name in tensors]
    pool_anywhere("--op max2d --size 3 --indices x.safetensors -o y.safetensors", *picks)
    with safetensors.safe_open("y.safetensors", "numpy") as output:
        assert output.metadata() == metadata
        for name, tensor in tensors.items():
            assert_same(output.get_tensor(name), max_pool(X[0, :1], 3, 3).astype(tensor.dtype))
    content = Path("y.safetensors").read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    for name, tensor in load_file("y.safetensors").items():
        assert (start + header[name]["data_offsets"][0]) % tensor.itemsize == 0


def test_safetensors_may_be_misaligned_and_hold_unknown_types(pool):
    header = {"fp8": entry("F8_E4M3", [1, 1, 3], 0, 3), "x": entry("F32", X.shape, 3, 3 + X.nbytes)}
    Path("x.safetensors").write_bytes(safetensors_bytes(header, b"abc" + X.tobytes()))
    assert "--tensor" in pool.refusal(f"{MAX} x.safetensors -o y.safetensors")
    assert "F8_E4M3" in pool(f"{MAX} --tensor x x.safetensors -o y.safetensors").stderr
    output = dict(safetensors.deserialize(Path("y.safetensors").read_bytes()))
    assert output["fp8"] == {"dtype": "F8_E4M3", "shape": [1, 1, 3], "data": b"abc"}
    assert output["x"]["data"] == max_pool(X, 3, 4).tobytes()


def test_an_archive_has_its_feature_maps_pooled_and_the_rest_copied(pool_anywhere, ext):
    rest = {"labels": np.arange(5), "matrix": X[0, 0], "scalar": np.array(2.5)}
    save_archive(f"x.{ext}", {"a": X, "empty": X[:0], **rest})
    done = pool_anywhere(f"{MAX} --size 1 --indices x.{ext} -o y.{ext}")
    assert "copied, not pooled" in done.stderr
    assert "'labels' (int64 [5])" in done.stderr
    expected = dict(rest)
    for name, array in {"a": X, "empty": X[:0]}.items():
        for level, size in enumerate([(3, 4), (1, 1)]):
            pair = adaptive(array, "max", *size)
            expected[f"{name}.{level}"], expected[f"{name}.{level}.indices"] = pair
    output = load_archive(f"y.{ext}")
    assert output.keys() == expected.keys()
    for name, array in expected.items():
        assert_same(output[name], array)


def test_what_is_not_numbers_is_copied_byte_for_byte(pool):
    rest = {
        "names.npy": saved(np.save, np.array([[["cat", "犬"]]])),
        "objects.npy": saved(np.save, np.array([{"a": 1}])),
        "complex.npy": saved(np.save, X * 1j),
        "records.npy": saved(np.save, np.zeros(2, [("a]'", "f4", (2,)), ("b", "i1")])),
        "folder/": b"",
        "folder/notes.txt": b"hello",
    }
    members = {"x.npy": saved(np.save, X), **rest}
    Path("x.npz").write_bytes(zip_bytes(members, zipfile.ZIP_DEFLATED))
    pool(f"{MAX} --tensor x x.npz -o y.npz")
    with zipfile.ZipFile("y.npz") as output:
        assert output.namelist() == list(members)
        assert {name: output.read(name) for name in rest} == rest


def test_zip64_archives_are_read(pool, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    np.savez("x.npz", a=X, b=X + 1)
    assert b"PK\6\6" in Path("x.npz").read_bytes()
    pool(f"{MAX} x.npz -o y.npz")
    assert_same(load_archive("y.npz")["b"], max_pool(X + 1, 3, 4))
    Path("x.npz").write_bytes(2 * Path("x.npz").read_bytes())
    assert "several in one" in pool.refusal(f"{MAX} x.npz -o z.npz")


def test_an_archive_may_have_a_comment(pool):
    np.savez("x.npz", a=X)
    with zipfile.ZipFile("x.npz", "a") as archive:
        archive.comment = b"made on a Tuesday"
    pool(f"{MAX} x.npz -o y.npz")
    assert_same(load_archive("y.npz")["a"], max_pool(X, 3, 4))


def test_an_archive_of_many_tensors_takes_several_calls(pool_anywhere, ext):
    save_archive(f"x.{ext}", {f"t{i}": np.full((1, 2), i) for i in range(1500)})
    pool_anywhere(f"--op max --size 1 x.{ext} -o y.{ext}")
    output = load_archive(f"y.{ext}")
    assert [output[f"t{i}"].item() for i in range(1500)] == list(range(1500))


def test_tensor_picks_what_is_pooled(pool, ext):
    save_archive(f"x.{ext}", {"a": X, "b,c": X[0, 0], "d": X})
    pool(f"{MAX} --tensor b,c --tensor d x.{ext} -o y.{ext}")
    shapes = {name: array.shape for name, array in load_archive(f"y.{ext}").items()}
    assert shapes == {"a": X.shape, "b,c": (3, 4), "d": (2, 3, 3, 4)}
    line = pool.refusal(f"{MAX} --tensor e x.{ext} -o z.{ext}")
    assert "--tensor 'e'" in line
    assert "'b,c'" in line


@pytest.mark.parametrize(
    "other",
    [X[0].astype(np.int64), X[0], X.astype(np.int64), X > 50],
    ids=["ids", "boxes", "classes", "mask"],
)
def test_members_that_are_not_alike_need_the_tensor_flag(pool, ext, other):
    save_archive(f"x.{ext}", {"hidden": X, "other": other, "label": np.array(1)})
    line = pool.refusal(f"{MAX} x.{ext} -o y.{ext}")
    for part in ("--tensor", "'hidden' (float32 [2,3,8,9])", f"'other' ({other.dtype} [", "label"):
        assert part in line
    pool(f"{MAX} --tensor hidden x.{ext} -o y.{ext}")
    assert_same(load_archive(f"y.{ext}")["other"], other)


def test_alike_means_all_floats_or_all_of_one_dtype(pool, ext):
    for dtypes in (["f2", "f8"], ["u1", "u1"]):
        save_archive(f"x.{ext}", {f"t{i}": X.astype(dtype) for i, dtype in enumerate(dtypes)})
        pool(f"{MAX} x.{ext} -o y.{ext}")
        assert_same(load_archive(f"y.{ext}")["t1"], max_pool(X.astype(dtypes[1]), 3, 4))
    for dtypes in (["u1", "i8"], ["u1", "bool"], ["c8", "f4"], ["f4", "c8"]):
        save_archive(f"x.{ext}", {f"t{i}": X.astype(dtype) for i, dtype in enumerate(dtypes)})
        assert "--tensor" in pool.refusal(f"{MAX} x.{ext} -o z.{ext}")


def test_the_tensor_flag_may_be_repeated_at_great_length(pool):
    # Comparing each name with each member would take several times this limit.
    def limit():
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))

    names = [f"{i:06}" for i in range(100_000)]
    header = {name: entry("U8", [1], i, i + 1) for i, name in enumerate(names)}
    Path("x.safetensors").write_bytes(safetensors_bytes(header, bytes(len(names))))
    picks = [f"--tensor={name}" for name in names[-40_000:]]
    pool("--op max --size 2 x.safetensors -o y.safetensors", *picks, preexec_fn=limit)
    with safetensors.safe_open("y.safetensors", "numpy") as output:
        assert [len(output.get_tensor(name)) for name in names[-40_001:-39_999]] == [1, 2]


def test_an_archive_with_nothing_to_pool_is_an_error(pool, ext):
    save_archive(f"x.{ext}", {"labels": np.arange(5)})
    assert "nothing to pool" in pool.refusal(f"{MAX} x.{ext} -o y.{ext}")
    save_archive(f"x.{ext}", {})
    assert "nothing to pool" in pool.refusal(f"{MAX} x.{ext} -o y.{ext}")


def test_indices_in_an_archive_are_copied_unless_picked(pool, ext):
    indices = np.arange(X.size).reshape(X.shape)
    save_archive(f"x.{ext}", {"t": X, "t.indices": indices, "lone.indices": X})
    assert "indices or counts from before" in pool(f"{MAX} x.{ext} -o y.{ext}").stderr
    output = load_archive(f"y.{ext}")
    assert_same(output["t.indices"], indices)
    for name in ("t", "lone.indices"):
        assert_same(output[name], adaptive(X, "max", 3, 4)[0])
    pool(f"{MAX} --tensor t.indices x.{ext} -o y.{ext}")
    assert_same(load_archive(f"y.{ext}")["t.indices"], adaptive(indices, "max", 3, 4)[0])
    assert "named 't.indices'" in pool.refusal(f"{MAX} --indices x.{ext} -o z.{ext}")


@pytest.mark.parametrize(("other", "flags"), [("t.indices", "--indices"), ("t.1", "--size 2")])
def test_a_result_never_takes_another_members_name(pool, ext, other, flags):
    save_archive(f"x.{ext}", {"t": X, other: np.arange(3)})
    assert f"named '{other}'" in pool.refusal(f"{MAX} {flags} x.{ext} -o y.{ext}")


def test_members_names_stay_text(pool_anywhere, ext):
    names = ["../../escape", "/abs", "\x1b[2Jwiped\nline", "特徴 map", 'a"b\\c']
    save_archive(f"x.{ext}", dict.fromkeys(names, X) | {"\u202e\x9b": np.arange(2)})
    done = pool_anywhere(f"{MAX} x.{ext} -o a/b/y.{ext}")
    assert set(load_archive(f"a/b/y.{ext}")) == {*names, "\u202e\x9b"}
    assert sorted(map(str, Path().rglob("*"))) == ["a", "a/b", f"a/b/y.{ext}", f"x.{ext}"]
    assert all(line.isprintable() for line in (done.stdout + done.stderr).split("\n"))
    assert len(done.stdout.splitlines()) == 1
    assert r"\xe2\x80\xae\xc2\x9b" in done.stderr


def test_a_named_file_of_another_extension_is_known_by_its_content(pool):
    Path("x.feat").write_bytes(saved(np.save, X))
    pool(f"{MAX} --indices x.feat -o y.feat")
    assert_same(np.load("y.feat"), max_pool(X, 3, 4))
    assert np.load("y.feat.indices.npy").shape == (2, 3, 3, 4)


NPY = saved(np.save, X)
NPZ = saved(np.savez, x=X)
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 1856\n"
PT = zip_bytes({"archive/data.pkl": pickle.dumps(None), "archive/version": "3"})
HUGE = {"x.npy": claiming((1000, 1000, 1000))}
ONE = entry("F32", [1, 1, 1], 0, 4)


def saved_twice():
    file = io.BytesIO()
    for array in (X, X + 1):
        np.savez(file, x=array)
    return file.getvalue()


REFUSALS = {
    "two_arrays.npy": (NPY + NPY, "several arrays"),
    "inserted_byte.npy": (NPY[:200] + b"\0" + NPY[200:], "damaged"),
    "joined.npz": (NPZ + saved(np.savez, x=X + 1), "several in one"),
    "array_after.npz": (NPZ + NPY, "stray bytes"),
    "saved_twice.npz": (saved_twice(), "several in one"),
    "inserted_byte.safetensors": (safetensors_bytes({"x": ONE}, b"ab\0cd"), "cover 4 bytes"),
    "gap.safetensors": (safetensors_bytes({"x": entry("U8", [1], 1, 2)}, b"ab"), "cover 1 bytes"),
    "empty.npy": (b"", "empty"),
    "cut_magic.npy": (NPY[:4], "truncated"),
    "cut_header.npy": (NPY[:40], "truncated"),
    "cut_data.npy": (NPY[:-1], "truncated"),
    "object.npy": (saved(np.save, np.array([[{}]])), "object array"),
    "structured.npy": (saved(np.save, np.zeros((3, 3), "f4,i4")), "structured array"),
    "complex.npy": (saved(np.save, X * 1j), "complex array"),
    "strings.npy": (saved(np.save, np.array([["a"]])), "strings"),
    "future.npy": (NPY[:6] + b"\4" + NPY[7:], "version is 4.0"),
    "long_header.npy": (b"\x93NUMPY\2\0\xff\xff\xff\xff{", "limit of 1 MiB"),
    "terabytes.npy": (claiming((10**6, 10**6)), "4000000000000 bytes"),
    "overflow.npy": (claiming((2**62, 2**62)), "overflow"),
    "negative.npy": (claiming((-1, 4)), "header is not"),
    "code.npy": (npy_bytes("__import__('os').mkdir('ran')"), "header is not"),
    "text.npy": (b"1.0, 2.0, 3.0\n" * 9, "not a .npy"),
    "archive.npy": (NPZ, "a .npz file"),
    "pickle.npy": (pickle.dumps(X), "numpy.save"),
    "old.pkl": (pickle.dumps(X, 0), "numpy.save"),
    "model.pt": (PT, "numpy.save"),
    "renamed_pt.npz": (PT, "PyTorch"),
    "lfs.npy": (LFS, "git lfs pull"),
    "lfs.safetensors": (LFS, "git lfs pull"),
    "cut.npz": (NPZ[:-30], "truncated"),
    "flipped_bit.npz": (NPZ[:500] + bytes([NPZ[500] ^ 1]) + NPZ[501:], "CRC"),
    "cut_member.npz": (zip_bytes({"x.npy": NPY[:-4]}), "member 'x': truncated"),
    "twice.npz": (zip_bytes({"x.npy": NPY, "x": NPY}), "two members"),
    "bzip2.npz": (zip_bytes({"x.npy": NPY}, zipfile.ZIP_BZIP2), "compression method"),
    "false_size.npz": (zip_bytes(HUGE, zipfile.ZIP_DEFLATED, file_size=4 * 10**9), "can hold"),
    "terabyte.npz": (zip_bytes(HUGE, zipfile.ZIP_DEFLATED, file_size=2**40), "limit of 64 GiB"),
    "cut.safetensors": (safetensors_bytes({"x": ONE}, b"abc"), "truncated"),
    "cut_header.safetensors": (safetensors_bytes({"x": ONE})[:30], "truncated"),
    "long_header.safetensors": (struct.pack("<Q", 2**60) + b"{}", "limit of 100 MB"),
    "not_json.safetensors": (safetensors_bytes('{"x": nope}'), "JSON"),
    "deep.safetensors": (safetensors_bytes('{"x":{"y":' + "[" * 10**6), "malformed"),
    "no_shape.safetensors": (safetensors_bytes({"x": {"dtype": "F32"}}), "lacks"),
    "negative.safetensors": (safetensors_bytes({"x": entry("U8", [-1], 0, 0)}), "malformed"),
    "wrong_size.safetensors": (safetensors_bytes({"x": entry("F32", [9], 0, 4)}, b"abcd"), "36"),
    "overlap.safetensors": (safetensors_bytes({"x": ONE, "y": ONE}, b"abcd"), "overlap"),
    "twice.safetensors": (safetensors_bytes('{"x":{},"x":{}}'), "two members"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_names_the_file_and_the_cause(pool, name):
    content, cause = REFUSALS[name]
    Path(name).write_bytes(content)
    line = pool.refusal(f"{MAX} {name} -o out/")
    assert line.startswith(f"adaptpool: {name}: ")
    assert cause in line.removeprefix(f"adaptpool: {name}: ")


def test_a_named_pipe_is_refused_and_not_waited_for(pool):
    os.mkfifo("x.npy")
    assert "not a regular file" in pool.refusal(f"{MAX} x.npy -o y.npy")
