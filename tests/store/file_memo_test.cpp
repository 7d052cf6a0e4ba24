#include "store/file_memo.h"

#include <gtest/gtest.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <random>

namespace kiln::store {
namespace {

struct FileMemoTest : testing::Test {
  const TempDir folder;
  Store store{folder / "store"};
  std::mt19937 random;

  fs::path AnyName(int most_parts, bool with_dots) {
    static constexpr std::array kNames = {"a", "b", "c", ".", ".."};
    fs::path path = kNames[random() % 3];
    for (int more = static_cast<int>(random() % most_parts); more > 0; --more) {
      path /= kNames[random() % (with_dots && more == 1 ? 5 : 3)];
    }
    return path;
  }

  void ChangeSomething(const fs::path& root) {
    std::error_code error;
    const fs::path path = root / AnyName(3, false);
    const fs::path other = root / AnyName(3, false);
    switch (random() % 9) {
      case 0: return fs::rename(path, other, error);
      case 1: return void(fs::remove_all(path, error));
      case 2: return fs::create_symlink(random() % 2 == 0 ? other : AnyName(2, false), path, error);
      case 3:  // Outside every folder that is looked into.
        return fs::create_hard_link(path, folder / "outside" / AnyName(1, false), error);
      case 4:
        return void(std::ofstream(folder / "outside" / AnyName(1, false), std::ios::app) << 'x');
      case 5: return void(fs::remove(folder / "outside" / AnyName(1, false), error));
      case 6: return void(fs::create_directories(path, error));
      default: std::ofstream(path) << random();
    }
  }
};

TEST_F(FileMemoTest, NoChangeToATreeGoesUnseen) {
  MakeDirectories(folder / "outside");
  for (unsigned seed = 0; seed < 20; ++seed) {
    random.seed(seed);
    const fs::path root = folder / std::to_string(seed);
    MakeDirectories(root);
    std::vector<fs::path> paths(1 + random() % 12);
    for (fs::path& path : paths) path = root / AnyName(4, true);
    FileMemo memo(store, FileMemo::kUntilChanged);
    for (int round = 0; round < 150; ++round) {
      ChangeSomething(root);
      memo.Refresh();
      for (const fs::path& path : paths) {
        ASSERT_EQ(memo.LookAt(path), store.LookAt(path)) << seed << " " << round << " " << path;
        std::error_code error;
        ASSERT_EQ(memo.TargetOfLink(path), fs::read_symlink(path, error)) << seed << " " << path;
      }
    }
  }
}

// A file that has just been written is read again at every look, which inotify can count.
TEST_F(FileMemoTest, AFileIsExaminedOnceHoweverManyCommandsAskAndWhateverIsWrittenBesideIt) {
  for (const FileMemo::Lifetime lifetime : {FileMemo::kOneBatch, FileMemo::kUntilChanged}) {
    WriteFile(folder / "header.h", "text");
    const Fd opens(inotify_init1(IN_NONBLOCK));
    inotify_add_watch(opens.get(), (folder / "header.h").c_str(), IN_OPEN | IN_CLOSE_NOWRITE);
    FileMemo memo(store, lifetime);
    memo.Refresh();
    for (int command = 0; command < 50; ++command) {
      memo.Refresh();
      EXPECT_EQ(memo.LookAt(folder / "header.h").digest, HashBytes("text"));
      WriteFile(folder / (std::to_string(command) + ".o"), "object");
    }
    std::array<char, 200 * sizeof(inotify_event)> events;
    EXPECT_EQ(read(opens.get(), events.data(), sizeof events), 2 * ssize_t{sizeof(inotify_event)});
  }
}

}  // namespace
}  // namespace kiln::store
