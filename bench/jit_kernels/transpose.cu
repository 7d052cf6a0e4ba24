#include <torch/extension.h>

template <typename T>
__global__ void transpose_kernel(const T* x, T* y, int rows, int cols) {
  __shared__ T tile[32][33];
  int col = blockIdx.x * 32 + threadIdx.x;
  int row = blockIdx.y * 32 + threadIdx.y;
  if (row < rows && col < cols) tile[threadIdx.y][threadIdx.x] = x[row * cols + col];
  __syncthreads();
  row = blockIdx.y * 32 + threadIdx.x;
  col = blockIdx.x * 32 + threadIdx.y;
  if (row < rows && col < cols) y[col * rows + row] = tile[threadIdx.x][threadIdx.y];
}

at::Tensor transpose(const at::Tensor& x) {
  const int rows = x.size(0), cols = x.size(1);
  at::Tensor y = at::empty({cols, rows}, x.options());
  const dim3 grid((cols + 31) / 32, (rows + 31) / 32);
  AT_DISPATCH_ALL_TYPES(x.scalar_type(), "transpose", [&] {
    transpose_kernel<<<grid, dim3(32, 32)>>>(x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), rows,
                                             cols);
  });
  return y;
}
