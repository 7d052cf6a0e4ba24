#pragma once

#include <torch/all.h>

#include <optional>

// out = h / sqrt(mean(h^2) + eps) * weight over the last dimension, where h is `input`. With
// `residual`, h is input + residual, and is also written back to `residual`.
void rms_norm(torch::Tensor& out, const torch::Tensor& input, const torch::Tensor& weight,
              const std::optional<torch::Tensor>& residual, double eps);

inline void check_rms_norm(const torch::Tensor& out, const torch::Tensor& input,
                           const torch::Tensor& weight,
                           const std::optional<torch::Tensor>& residual) {
  TORCH_CHECK(input.dim() >= 1, "input needs at least one dimension");
  const auto check = [&](const torch::Tensor& tensor, const char* name, at::IntArrayRef shape) {
    TORCH_CHECK(tensor.sizes() == shape, name, " has shape ", tensor.sizes(), ", not ", shape);
    TORCH_CHECK(tensor.scalar_type() == input.scalar_type(), name, " must have input's dtype");
    TORCH_CHECK(tensor.device() == input.device(), name, " must be on input's device");
    TORCH_CHECK(tensor.is_contiguous(), name, " must be contiguous");
  };
  check(input, "input", input.sizes());
  check(out, "out", input.sizes());
  check(weight, "weight", {input.size(-1)});
  if (residual) check(*residual, "residual", input.sizes());
}
