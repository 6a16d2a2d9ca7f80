// An OS thread that does jobs in order.
#pragma once

#include <signal.h>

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
  Worker() {
    // The application's handlers must not run on a fiber's small stack.
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    thread_ = std::thread([this] { serve(); });
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  // Finishes the jobs first.
  ~Worker() {
    push([this] { closing_ = true; });
    thread_.join();
  }

  void push(Job job) {
    {
      const std::lock_guard lock(mutex_);
      jobs_.push_back(std::move(job));
      ++pushed_;
    }
    has_jobs_.notify_one();
  }

  // Waits for the jobs pushed so far.
  void wait() {
    std::unique_lock lock(mutex_);
    progressed_.wait(lock, [this, target = pushed_] { return done_ >= target; });
  }

  bool busy() {
    const std::lock_guard lock(mutex_);
    return done_ != pushed_;
  }

 private:
  void serve() {
    std::unique_lock lock(mutex_);
    while (!closing_) {
      has_jobs_.wait(lock, [this] { return !jobs_.empty(); });
      const Job job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      job();
      lock.lock();
      ++done_;
      progressed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable has_jobs_, progressed_;
  std::deque<Job> jobs_;
  u64 pushed_ = 0, done_ = 0;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace hostgpu
