#include <torch/extension.h>

#include <cmath>
#include <vector>

struct Adam {
  float rate, beta1, beta2, eps;
};

__constant__ Adam settings;

__global__ void adam_kernel(float* p, float* m, float* v, const float* g, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  m[i] = settings.beta1 * m[i] + (1 - settings.beta1) * g[i];
  v[i] = settings.beta2 * v[i] + (1 - settings.beta2) * g[i] * g[i];
  p[i] -= settings.rate * m[i] / (sqrtf(v[i]) + settings.eps);
}

std::vector<torch::Tensor> adam_step(std::vector<torch::Tensor> state, torch::Tensor grad,
                                     double rate) {
  torch::NoGradGuard no_grad;
  const Adam chosen{static_cast<float>(rate), 0.9f, 0.999f, 1e-8f};
  cudaMemcpyToSymbol(settings, &chosen, sizeof chosen);
  auto all = torch::stack(state);
  const int n = grad.numel();
  adam_kernel<<<std::ceil(n / 256.0), 256>>>(all[0].data_ptr<float>(), all[1].data_ptr<float>(),
                                             all[2].data_ptr<float>(), grad.data_ptr<float>(), n);
  return all.unbind(0);
}
