#include "worker.hh"

#include <signal.h>

namespace hostgpu {

Worker::Worker() {
  // The application's handlers must not run on a fiber's small stack.
  sigset_t blocked, before;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGSEGV);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  thread_ = std::thread([this] { serve(); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

Worker::~Worker() {
  push([this] { closing_ = true; });
  thread_.join();
}

void Worker::push(Job job) {
  {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(std::move(job));
    ++pushed_;
  }
  has_jobs_.notify_one();
}

void Worker::wait() {
  std::unique_lock lock(mutex_);
  progressed_.wait(lock, [this, target = pushed_] { return done_ >= target; });
}

bool Worker::busy() {
  const std::lock_guard lock(mutex_);
  return done_ != pushed_;
}

void Worker::serve() {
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

}  // namespace hostgpu
