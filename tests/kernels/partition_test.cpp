#include "kernels/partition.h"

#include <gtest/gtest.h>

#include <random>

namespace kiln::kernels {
namespace {

Instances InstancesOf(char name, std::size_t count) {
  Instances instances;
  for (std::size_t n = 1; n <= count; ++n) instances[name + std::to_string(n)] = n;
  return instances;
}

TEST(Partition, MoreArchitecturesGetFewerParts) {
  const std::vector<Instances> groups = {InstancesOf('a', 1440)};
  EXPECT_EQ(Partition(groups, 1).size(), 9);
  EXPECT_EQ(Partition(groups, 3).size(), 6);
  EXPECT_EQ(Partition(groups, 20).size(), 4);
}

TEST(Partition, EachInstanceIsInOnePartWithOthersOfItsTemplate) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    std::vector<Instances> groups;
    Instances missing;
    for (char name = 'a', last = static_cast<char>('a' + random() % 4); name <= last; ++name) {
      groups.push_back(InstancesOf(name, 24 + random() % 500));
      missing.insert(groups.back().begin(), groups.back().end());
    }
    for (const Instances& part : Partition(groups, 1 + random() % 8)) {
      ASSERT_EQ(part.begin()->first[0], part.rbegin()->first[0]) << seed;
      for (const auto& [name, id] : part) ASSERT_EQ(missing.erase(name), 1) << seed;
    }
    EXPECT_TRUE(missing.empty()) << seed;
  }
}

}  // namespace
}  // namespace kiln::kernels
