# Compares results with PyTorch, torchvision and Paddle.
source "$(dirname "$0")/lib/prelude.sh"

peers_pytorch() {
  use_wheel peers
  python -m pytest tests/peers --ignore=tests/peers/test_paddle.py
}

peers_paddle() {
  use_environment paddle
  python -m pytest tests/peers/test_paddle.py
}

build_programs
run_parts peers "pytorch paddle" "$@"
