#include <array>
#include <iostream>
#include <span>

#include "adaptpool/pool.h"

int main() {
  const std::array<float, 5> signal = {1, 5, 2, 4, 3};
  const auto result =
      adaptpool::Pool({{adaptpool::DType::kFloat32, {5}}, std::as_bytes(std::span(signal))},
                      adaptpool::Spec{.reduction = adaptpool::Reduction::kMax, .output_size = {3}});
  if (!result.ok()) {
    std::cerr << result.status() << '\n';
    return 1;
  }
  for (const float value : result->output.values<float>()) std::cout << value << '\n';
}
