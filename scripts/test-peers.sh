# Compares results with PyTorch, torchvision, NumPy, ONNX, sentence-transformers and Paddle, and
# with tensorstore, GDAL and OpenCV, and has Triton's client call the server.
source "$(dirname "$0")/lib/prelude.sh"

peers_pytorch() {
  use_wheel peers
  run_pytest tests/peers --ignore=tests/peers/test_{images,paddle,triton}.py
}

# What CI runs: adaptpool.torch, and the small seeded cases of every pool, dtype and reduction.
peers_sample() {
  use_wheel peers
  run_pytest tests/peers/test_{pytorch,torch_*}.py -k "not several_blocks"
}

# The package on the oldest Python and libraries that it allows. Its build takes a newer NumPy.
peers_oldest() {
  use_environment oldest
  build_wheel python
  use_built_wheel
  export CONDA_PREFIX=$CACHE/oldest # This build of torch.compile finds its headers there.
  # The first three need ONNX, torchvision or timm. The last gives PyTorch a size that 2.7 refuses.
  run_pytest tests/client/python tests/peers/test_{in_process,torch_layers}.py \
    -k "not (order_of_import or torchvisions or pretrained or fx_gets)"
}

peers_images() {
  use_wheel images
  run_pytest tests/peers/test_images.py
}

peers_paddle() {
  use_environment paddle
  python -m pytest tests/peers/test_paddle.py
}

peers_triton() {
  use_environment triton
  python -m pytest tests/peers/test_triton.py
}

build_programs
(($#)) || set -- pytorch images oldest paddle triton
run_parts peers "pytorch images oldest paddle triton sample" "$@"
