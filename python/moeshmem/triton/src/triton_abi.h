// Code generated from internal/abi/triton.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

#include "moeshmem/abi.h"

namespace moeshmem {

constexpr u32 kFaultNoSuchPE = 64;
constexpr u32 kFaultNotSymmetric = 65;
constexpr u32 kFaultNotNear = 66;

}  // namespace moeshmem
