#include <torch/extension.h>

#include <cub/cub.cuh>

torch::Tensor device_sum(torch::Tensor x) {
  auto total = torch::empty({}, x.options());
  const int n = x.numel();
  size_t bytes = 0;
  cub::DeviceReduce::Sum(nullptr, bytes, x.data_ptr<float>(), total.data_ptr<float>(), n);
  auto storage = torch::empty({static_cast<int64_t>(bytes)}, x.options().dtype(torch::kUInt8));
  cub::DeviceReduce::Sum(storage.data_ptr(), bytes, x.data_ptr<float>(), total.data_ptr<float>(),
                         n);
  return total;
}
