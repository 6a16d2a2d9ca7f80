// Device memory with an owner.
#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

inline void Must(cudaError_t status, const char* action) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string(action) + ": " + cudaGetErrorString(status));
  }
}

// A DeviceArray starts as zeros. It works on the default stream, which the PEs' streams do not
// wait for.
template <typename T>
class DeviceArray {
 public:
  explicit DeviceArray(size_t size) : size_(size) {
    void* memory = nullptr;
    Must(cudaMalloc(&memory, Bytes()), "allocate device memory");
    data_.reset(static_cast<T*>(memory));
    Clear();
  }

  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) {
    Must(cudaMemcpy(data(), values.data(), Bytes(), cudaMemcpyHostToDevice), "copy to the device");
  }

  T* data() const { return data_.get(); }
  size_t size() const { return size_; }

  void Clear() { Must(cudaMemset(data(), 0, Bytes()), "clear device memory"); }

  std::vector<T> ToHost() const {
    std::vector<T> values(size_);
    Must(cudaMemcpy(values.data(), data(), Bytes(), cudaMemcpyDeviceToHost), "copy to the host");
    return values;
  }

 private:
  struct Free {
    void operator()(T* memory) const { cudaFree(memory); }
  };

  size_t Bytes() const { return size_ * sizeof(T); }

  size_t size_;
  std::unique_ptr<T, Free> data_;
};

inline unsigned BlocksFor(size_t items, int items_per_block) {
  return (items + items_per_block - 1) / items_per_block;
}
