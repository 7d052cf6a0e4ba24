#include <mma.h>
#include <torch/extension.h>

using namespace nvcuda;

__global__ void wmma_kernel(const half* a, const half* b, float* c, int n, int k) {
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
  wmma::fill_fragment(sum, 0.0f);
  for (int i = 0; i < k; i += 16) {
    wmma::load_matrix_sync(left, a + blockIdx.y * 16 * k + i, k);
    wmma::load_matrix_sync(right, b + i * n + blockIdx.x * 16, n);
    wmma::mma_sync(sum, left, right, sum);
  }
  wmma::store_matrix_sync(c + blockIdx.y * 16 * n + blockIdx.x * 16, sum, n, wmma::mem_row_major);
}

torch::Tensor tensor_core_matmul(torch::Tensor a, torch::Tensor b) {
  auto c = torch::empty({a.size(0), b.size(1)}, torch::dtype(torch::kFloat32).device(a.device()));
  wmma_kernel<<<dim3(b.size(1) / 16, a.size(0) / 16), 32>>>(
      reinterpret_cast<half*>(a.data_ptr()), reinterpret_cast<half*>(b.data_ptr()),
      c.data_ptr<float>(), b.size(1), a.size(1));
  return c;
}
