"""explain, bench, health, info, the help and TLS."""

import json
import os
import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

from tests.client.cli.reference import adaptive_windows, assert_same, max_pool, random
from tests.support.certificates import make_certificates
from tests.support.plain_client import open_channel
from tests.support.server_process import ROOT


def explained(adaptpool, flags):
    return json.loads(adaptpool(f"explain --json {flags}").stdout)["axes"]


def test_explain_gives_windows_fixed_pool_and_recipe_per_axis(adaptpool):
    axes = explained(adaptpool, "--input-size 9,5,6 --size 4,3,4")
    for axis, sizes in zip(axes, [(9, 4), (5, 3), (6, 4)], strict=True):
        assert list(map(tuple, axis["windows"])) == adaptive_windows(*sizes)
        assert axis["truncated"] is False
    assert [axis["fixed"] for axis in axes] == [
        {"kernel": 3, "stride": 2, "padding": 0},
        {"kernel": 3, "stride": 2, "padding": 1},
        None,
    ]
    assert axes[0]["recipe"] == {"kernel": 3, "stride": 2, "exact": True, "first_wrong": None}
    assert axes[1]["recipe"] == {"kernel": 3, "stride": 1, "exact": False, "first_wrong": 0}


def test_explain_has_no_recipe_for_upsampling(adaptpool):
    axes = explained(adaptpool, "--input-size 2x9 --size 5")
    assert [axis["recipe"] is None for axis in axes] == [True, False]


def test_explain_cuts_a_long_list_and_says_so(adaptpool):
    length, size = 2**62, 2**40 + 1
    (axis,) = explained(adaptpool, f"--input-size {length} --size {size}")
    assert axis["truncated"] is True
    assert axis["windows"][1000] == [1000 * length // size, -(-1001 * length // size)]
    assert "truncated" in adaptpool(f"explain --input-size {length} --size {size}").stdout


def test_explain_draws_small_windows_and_warns_of_padding(adaptpool):
    text = adaptpool("explain --input-size 5 --size 3").stdout
    assert re.findall(r"[#.](?: [#.])+", text) == ["# # . . .", ". # # # .", ". . . # #"]
    assert "count_include_pad=False" in text
    assert "count_include_pad" not in adaptpool("explain --input-size 9 --size 4").stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("explain --input-size 0 --size 1", "--input-size"),
        ("explain --input-size 8,9 --size 1,2,3", "--size"),
        ("explain --input-size none --size 1", "--input-size"),
        ("bench --op avg --size 2 --shape 4,4 --dtype float8", "--dtype is 'float8'"),
        ("bench --op avg --size 2,2 --shape 4", "--size"),
        ("bench --op avg --size 2 --shape 100000000,100000000", "above the limit"),
        ("frobnicate", "frobnicate"),
    ],
)
def test_wrong_usage_names_the_flag(adaptpool, line, cause):
    assert cause in adaptpool.refusal(line, status=2)


@pytest.mark.parametrize("remote", [False, True])
def test_bench_reports_the_median_of_many_calls(adaptpool, server, remote):
    where = f"--server {server.address}" if remote else "--threads 1"
    line = "bench --op max2d --size 3 --indices --channels-last --shape 2,9,9,4 --dtype bfloat16"
    figures = json.loads(adaptpool(f"{line} {where} --json").stdout)
    assert 0 < figures["min_seconds"] <= figures["seconds"] <= figures["max_seconds"]
    assert figures["runs"] >= 15
    assert figures["bytes"] == 2 * 9 * 9 * 4 * 2


def test_bench_describes_the_operator_that_ran_in_its_own_process(adaptpool, server):
    line = "bench --op max2d --size 1 --size 3 --shape 2,9,9 --threads 1"
    _, *description = adaptpool(line).stdout.splitlines()
    assert len(description) == 2
    assert json.loads(adaptpool(f"{line} --json").stdout)["operator"] == description
    assert (
        json.loads(adaptpool(f"{line} --json --server {server.address}").stdout)["operator"] == []
    )


def test_bench_names_the_threads_and_simd_target_that_pooled(adaptpool, start_server):
    server = start_server("--threads", "1")
    target = re.search(r"simd-target: (.*)", adaptpool(f"info --server {server.address}").stdout)[1]
    for where in ("--threads 1", f"--threads 2 --server {server.address}"):
        line = f"bench --op max --size 3 --shape 2,9 {where}"
        assert f"(1 thread, {target};" in adaptpool(line).stdout
    figures = json.loads(adaptpool(f"{line} --json").stdout)
    assert (figures["threads"], figures["simd_target"]) == (1, target)


@pytest.mark.parametrize(
    ("flags", "cells"),
    [
        ("--kernel 1 --stride 5", 2 * 3 * 2 * 2),
        ("--kernel 3 --stride 1", 2 * 3 * 10 * 10),
        ("--size 1 --lengths n.npy", (1 + 4) * 3 * 10),
        ("--size 1 --regions boxes.npy", 3 * 2 * 4),
        ("--size 0", 0),
        ("--spans spans.npy --spans spans.npy --return-counts", 2 * 3 * 4 * 4),
    ],
)
def test_bench_counts_only_the_bytes_that_it_reads(adaptpool, flags, cells):
    np.save("n.npy", [1, 4])
    np.save("spans.npy", [[0, 1], [5, 8]])
    np.save("boxes.npy", [[0, 0, 0, 3, 1]])
    done = adaptpool(f"bench --op max2d --shape 2,3,10,10 --json {flags}")
    assert json.loads(done.stdout)["bytes"] == 4 * cells


def test_bench_fails_on_a_wrong_result(adaptpool, server):
    class WrongCell(grpc.GenericRpcHandler):
        """The real server's replies, with one bit changed in the midst of a result."""

        def service(self, call):
            def answer(request, _):
                reply = bytearray(channel.unary_unary(call.method)(request))
                reply[len(reply) // 2] ^= call.method.endswith("/Pool")
                return bytes(reply)

            return grpc.unary_unary_rpc_method_handler(answer)

    with open_channel(server.address) as channel, ThreadPoolExecutor(1) as threads:
        proxy = grpc.server(threads, [WrongCell()])
        address = f"127.0.0.1:{proxy.add_insecure_port('127.0.0.1:0')}"
        proxy.start()
        try:
            line = f"bench --op max --size 50 --shape 2,99 --server {address}"
            assert "the result differs" in adaptpool.refusal(line)
        finally:
            proxy.stop(None).wait()


def test_health_follows_the_server(adaptpool, start_server):
    server = start_server("--health-listen", "127.0.0.1:0")
    for address in (server.address, server.health_address):
        assert adaptpool(f"health --server {address}").stdout == "SERVING\n"
    server.stop()
    assert server.address in adaptpool.refusal(f"health --server {server.address}")


def test_info_gives_the_limits_as_the_server_takes_them(adaptpool, start_server):
    limits = {"threads": "3", "memory-budget": "300MiB", "max-calls": "7", "max-work": "12345"}
    server = start_server(*(f"--{flag}={value}" for flag, value in limits.items()))
    lines = adaptpool(f"info --server {server.address}").stdout.splitlines()
    info = dict(line.split(": ") for line in lines)
    assert limits.items() <= info.items()
    assert adaptpool("--version").stdout == f"adaptpool {info['version']}\n"


def test_only_health_and_info_follow_the_environment(adaptpool, server, dead_address):
    for subcommand in ("health", "info"):
        adaptpool(subcommand, env=os.environ | {"ADAPTPOOL_SERVER": server.address})
    np.save("x.npy", random(2, 4))
    dead = os.environ | {"ADAPTPOOL_SERVER": dead_address}
    adaptpool("pool --op max --size 1 x.npy -o y.npy", env=dead)
    adaptpool(f"health --server {server.address}", env=dead)


def test_mutual_tls_works_and_is_required(adaptpool, start_server, tmp_path):
    make_certificates(tmp_path)
    server = start_server(
        *shlex.split("--tls-cert server.crt --tls-key server.key --tls-client-ca ca.crt")
    )
    x = random(2, 8)
    np.save("x.npy", x)
    trust, identity = "--tls-ca ca.crt", "--tls-cert client.crt --tls-key client.key"
    adaptpool(f"pool --op max --size 3 x.npy -o y.npy --server {server.address} {trust} {identity}")
    assert_same(np.load("y.npy"), max_pool(x, 3))
    for flags in ("", trust, f"--tls-ca other-ca.crt {identity}"):
        assert server.address in adaptpool.refusal(f"health --server {server.address} {flags}")


def test_a_result_that_cannot_be_printed_is_a_failure(adaptpool):
    full = ["sh", "-c", 'exec "$@" >/dev/full', "sh"]
    assert "stdout" in adaptpool.refusal("explain --input-size 9 --size 4", under=full)


def test_no_subcommand_is_wrong_usage(adaptpool):
    assert "Examples:" in adaptpool("", status=2).stderr


@pytest.mark.parametrize("source", ["", "pool", "explain", "bench", "health", "info", "docs"])
def test_the_examples_run(adaptpool, start_server, source):
    if source == "docs":
        text = (ROOT / "docs/command.md").read_text()
    else:
        text = adaptpool(f"{source} --help").stdout.partition("Example")[2]
    os.mkdir("features")
    server = start_server("--source", "f=features")
    for path in ("x.npy", "features/a.npy"):
        np.save(path, random(2, 3, 8, 9))
    np.savez("x.npz", features=random(2, 3, 8, 9), labels=[1, 2])
    np.save("tokens.npy", random(2, 5, 4))
    np.save("n.npy", [5, 2])
    np.save("words.npy", [[0, 2], [2, 5]])
    np.save("packed.npy", random(7, 4))
    np.save("cu_seqlens.npy", [0, 5, 7])
    np.save("labels.npy", random(3, 20, 20, dtype=np.uint8))
    np.save("population.npy", random(100, 190))
    np.save("mask.npy", np.ones((2, 5), bool))
    np.save("boxes.npy", [[0, 0, 0, 64, 64]])
    os.mkdir("shards")
    np.savez("shards/0.npz", last_hidden_state=random(2, 5, 4), attention_mask=np.load("mask.npy"))
    examples = re.findall(r"^(?:  |\$ )?adaptpool (\w+ .*)", text.replace("\\\n", ""), re.M)
    assert examples
    for example in examples:
        adaptpool(example.replace("127.0.0.1:50051", server.address))
