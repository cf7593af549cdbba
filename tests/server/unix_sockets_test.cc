#include "server/unix_sockets.h"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <string>

namespace adaptpool::server {
namespace {

class UnixSocketSweeperTest : public testing::Test {
 protected:
  void SetUp() override {
    const std::string path = testing::TempDir() + "sweeper-" + std::to_string(getpid());
    sockaddr_un name = {};
    name.sun_family = AF_UNIX;
    path.copy(name.sun_path, sizeof name.sun_path - 1);
    const auto* address = reinterpret_cast<const sockaddr*>(&name);
    const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    ASSERT_EQ(bind(listener, address, sizeof name), 0);
    ASSERT_EQ(listen(listener, 1), 0);
    client_ = socket(AF_UNIX, SOCK_STREAM, 0);
    ASSERT_EQ(connect(client_, address, sizeof name), 0);
    accepted_ = accept(listener, nullptr, nullptr);
    close(listener);
    unlink(name.sun_path);
    Fill();
  }

  void TearDown() override {
    close(client_);
    close(accepted_);
  }

  void Fill() {
    while (send(accepted_, bytes_.data(), bytes_.size(), MSG_DONTWAIT | MSG_NOSIGNAL) > 0) {
    }
  }

  void Empty() {
    while (recv(client_, bytes_.data(), bytes_.size(), MSG_DONTWAIT) > 0) {
    }
  }

  // Returns whether the socket is still open.
  bool Survives(int sweeps, std::chrono::seconds gap = std::chrono::seconds(4)) {
    for (int i = 0; i < sweeps; ++i) sweeper_.Sweep(now_ += gap);
    pollfd hang_up = {.fd = client_, .events = POLLRDHUP};
    return poll(&hang_up, 1, 0) == 0;
  }

 private:
  UnixSocketSweeper sweeper_;
  UnixSocketSweeper::Clock::time_point now_ = UnixSocketSweeper::Clock::now();
  std::array<char, 4096> bytes_ = {};
  int client_ = -1;
  int accepted_ = -1;
};

TEST_F(UnixSocketSweeperTest, ClosesOnlyASocketThatIsFullOnSeveralSweepsInARow) {
  EXPECT_TRUE(Survives(1));
  Empty();
  EXPECT_TRUE(Survives(1));
  Fill();
  EXPECT_TRUE(Survives(UnixSocketSweeper::kSweepsToClose - 1));
  EXPECT_FALSE(Survives(1));
}

TEST_F(UnixSocketSweeperTest, SweepsAtOneMomentOrFarApartDoNotAddUp) {
  EXPECT_TRUE(Survives(UnixSocketSweeper::kSweepsToClose, std::chrono::seconds(0)));
  EXPECT_TRUE(Survives(UnixSocketSweeper::kSweepsToClose, std::chrono::hours(1)));
}

}  // namespace
}  // namespace adaptpool::server
