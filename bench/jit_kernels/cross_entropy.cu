#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <torch/extension.h>

namespace cg = cooperative_groups;

__global__ void loss_kernel(const float* logits, const int64_t* targets, float* losses,
                            int classes) {
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  logits += blockIdx.x * classes;
  float top = -INFINITY;
  for (int i = warp.thread_rank(); i < classes; i += 32) top = fmaxf(top, logits[i]);
  top = cg::reduce(warp, top, cg::greater<float>());
  float sum = 0.0f;
  for (int i = warp.thread_rank(); i < classes; i += 32) sum += expf(logits[i] - top);
  sum = cg::reduce(warp, sum, cg::plus<float>());
  if (warp.thread_rank() == 0) losses[blockIdx.x] = logf(sum) + top - logits[targets[blockIdx.x]];
}

torch::Tensor cross_entropy(torch::Tensor logits, torch::Tensor targets) {
  auto losses = torch::empty({logits.size(0)}, logits.options());
  loss_kernel<<<logits.size(0), 32>>>(logits.data_ptr<float>(), targets.data_ptr<int64_t>(),
                                      losses.data_ptr<float>(), logits.size(1));
  return losses.sum() / logits.size(0);
}
