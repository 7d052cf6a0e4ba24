#include <cuda_runtime.h>
#include <torch/extension.h>

// One thread for each query, with an online softmax over tiles of keys.
template <int kDim, int kTile>
__global__ void attention_kernel(const float* q, const float* k, const float* v, float* out,
                                 int length, float scale) {
  __shared__ float keys[kTile][kDim], values[kTile][kDim];
  const int base = blockIdx.y * length * kDim;
  const int row = base + (blockIdx.x * kTile + threadIdx.x) * kDim;
  float top = -INFINITY, total = 0.0f, sum[kDim] = {};
  for (int start = 0; start < length; start += kTile) {
    __syncthreads();
    for (int d = 0; d < kDim; ++d) {
      keys[threadIdx.x][d] = k[base + (start + threadIdx.x) * kDim + d];
      values[threadIdx.x][d] = v[base + (start + threadIdx.x) * kDim + d];
    }
    __syncthreads();
    for (int j = 0; j < kTile; ++j) {
      float score = 0.0f;
      for (int d = 0; d < kDim; ++d) score += q[row + d] * keys[j][d] * scale;
      const float next = fmaxf(top, score), fade = expf(top - next), weight = expf(score - next);
      for (int d = 0; d < kDim; ++d) sum[d] = sum[d] * fade + weight * values[j][d];
      total = total * fade + weight;
      top = next;
    }
  }
  for (int d = 0; d < kDim; ++d) out[row + d] = sum[d] / total;
}

torch::Tensor attention(torch::Tensor qkv) {
  using namespace torch::indexing;
  TORCH_CHECK_EQ(qkv.size(-1), 3 * 16);
  const auto part = [&](int i) {
    return qkv.index({Ellipsis, Slice(16 * i, 16 * i + 16)}).contiguous();
  };
  auto q = part(0), k = part(1), v = part(2);
  auto out = torch::empty_like(q);
  attention_kernel<16, 32><<<dim3(q.size(1) / 32, q.size(0)), 32>>>(
      q.data_ptr<float>(), k.data_ptr<float>(), v.data_ptr<float>(), out.data_ptr<float>(),
      q.size(1), 1.0f / std::sqrt(16.0f));
  return out;
}
