// Multiplies two matrices with libtorch, and fails unless the result is right.

#include <ATen/ATen.h>

int main() {
  const at::Tensor square = at::arange(4.0).reshape({2, 2});
  return square.mm(square).sum().item<double>() == 22 ? 0 : 1;
}
