#include <ATen/Parallel.h>
#include <torch/all.h>

#include <algorithm>
#include <cmath>

#include "../torch-ext/torch_binding.h"

namespace {

template <typename scalar_t>
void rms_norm_row(scalar_t* out, const scalar_t* input, const scalar_t* weight, scalar_t* residual,
                  int64_t width, float eps) {
  float squares = 0.0f;
  for (int64_t i = 0; i < width; ++i) {
    scalar_t value = input[i];
    if (residual != nullptr) {
      value = static_cast<float>(value) + static_cast<float>(residual[i]);
      residual[i] = value;
    }
    squares += static_cast<float>(value) * static_cast<float>(value);
  }
  const float scale = 1.0f / std::sqrt(squares / width + eps);
  const scalar_t* hidden = residual != nullptr ? residual : input;
  for (int64_t i = 0; i < width; ++i) {
    out[i] = static_cast<float>(hidden[i]) * scale * static_cast<float>(weight[i]);
  }
}

}  // namespace

void rms_norm(torch::Tensor& out, const torch::Tensor& input, const torch::Tensor& weight,
              const std::optional<torch::Tensor>& residual, double eps) {
  check_rms_norm(out, input, weight, residual);
  if (input.numel() == 0) return;
  const int64_t width = input.size(-1);
  const int64_t grain = std::max<int64_t>(1, at::internal::GRAIN_SIZE / width);

  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, input.scalar_type(), "rms_norm", [&] {
    scalar_t* out_data = out.data_ptr<scalar_t>();
    const scalar_t* input_data = input.data_ptr<scalar_t>();
    const scalar_t* weight_data = weight.data_ptr<scalar_t>();
    scalar_t* residual_data = residual ? residual->data_ptr<scalar_t>() : nullptr;
    at::parallel_for(0, input.numel() / width, grain, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin * width; row < end * width; row += width) {
        rms_norm_row(out_data + row, input_data + row, weight_data,
                     residual_data != nullptr ? residual_data + row : nullptr, width,
                     static_cast<float>(eps));
      }
    });
  });
}
