#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/all.h>

#include <algorithm>

#include "../torch-ext/torch_binding.h"

namespace {

constexpr int kWarp = 32;
constexpr int kMaxThreads = 1024;

__device__ float warp_sum(float value) {
  for (int offset = kWarp / 2; offset > 0; offset /= 2) {
    value += __shfl_xor_sync(0xffffffff, value, offset);
  }
  return value;
}

// Every thread of the block gets the sum.
__device__ float block_sum(float value) {
  __shared__ float partial[kMaxThreads / kWarp];
  const unsigned lane = threadIdx.x % kWarp;
  value = warp_sum(value);
  if (lane == 0) partial[threadIdx.x / kWarp] = value;
  __syncthreads();
  return warp_sum(lane < blockDim.x / kWarp ? partial[lane] : 0.0f);
}

// One block for each row.
template <typename scalar_t>
__global__ void rms_norm_kernel(scalar_t* out, const scalar_t* input, const scalar_t* weight,
                                scalar_t* residual, int64_t width, float eps) {
  const int64_t row = blockIdx.x * width;
  float squares = 0.0f;
  for (int64_t i = threadIdx.x; i < width; i += blockDim.x) {
    scalar_t value = input[row + i];
    if (residual != nullptr) {
      value = static_cast<float>(value) + static_cast<float>(residual[row + i]);
      residual[row + i] = value;
    }
    squares += static_cast<float>(value) * static_cast<float>(value);
  }
  const float scale = rsqrtf(block_sum(squares) / width + eps);
  const scalar_t* hidden = residual != nullptr ? residual : input;
  for (int64_t i = threadIdx.x; i < width; i += blockDim.x) {
    out[row + i] = static_cast<float>(hidden[row + i]) * scale * static_cast<float>(weight[i]);
  }
}

}  // namespace

void rms_norm(torch::Tensor& out, const torch::Tensor& input, const torch::Tensor& weight,
              const std::optional<torch::Tensor>& residual, double eps) {
  check_rms_norm(out, input, weight, residual);
  if (input.numel() == 0) return;
  const int64_t width = input.size(-1);
  const dim3 grid(input.numel() / width);
  const dim3 block(std::min<int64_t>(kMaxThreads, (width + kWarp - 1) / kWarp * kWarp));

  const at::cuda::OptionalCUDAGuard guard(device_of(input));
  const cudaStream_t stream = at::cuda::getCurrentCUDAStream();
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, input.scalar_type(), "rms_norm", [&] {
    rms_norm_kernel<scalar_t><<<grid, block, 0, stream>>>(
        out.data_ptr<scalar_t>(), input.data_ptr<scalar_t>(), weight.data_ptr<scalar_t>(),
        residual ? residual->data_ptr<scalar_t>() : nullptr, width, static_cast<float>(eps));
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}
