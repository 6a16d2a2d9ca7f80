// An OS thread that does jobs in order.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "kernel.hh"

namespace hostgpu {

using Job = std::function<void()>;

class Worker {
 public:
  Worker();
  // Finishes the jobs first.
  ~Worker();

  void push(Job job);
  // Waits for the jobs pushed so far.
  void wait();
  bool busy();

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable has_jobs_, progressed_;
  std::deque<Job> jobs_;
  u64 pushed_ = 0, done_ = 0;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace hostgpu
