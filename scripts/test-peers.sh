# Compares results with PyTorch, torchvision, NumPy, ONNX, sentence-transformers and Paddle.
source "$(dirname "$0")/lib/prelude.sh"

peers_pytorch() {
  use_wheel peers
  python -m pytest tests/peers --ignore=tests/peers/test_paddle.py
}

# The small seeded cases of every pool, dtype and reduction, which CI runs.
peers_sample() {
  use_environment pytorch
  python -m pytest tests/peers/test_pytorch.py -k "not several_blocks"
}

peers_paddle() {
  use_environment paddle
  python -m pytest tests/peers/test_paddle.py
}

build_programs
(($#)) || set -- pytorch paddle
run_parts peers "pytorch paddle sample" "$@"
