#include "fiber.hh"

#ifndef __x86_64__
#error "fibers are written for x86-64"
#endif

asm(R"(
  .pushsection .text
  .globl hostgpu_switch_fiber
  .hidden hostgpu_switch_fiber
  .type hostgpu_switch_fiber, @function
hostgpu_switch_fiber:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace hostgpu {

Fiber make_fiber(void* stack_top, void (*entry)()) {
  constexpr int kSavedRegisters = 6;
  void** top = static_cast<void**>(stack_top);
  top[-1] = nullptr;  // where entry would return to: ends a backtrace
  top[-2] = reinterpret_cast<void*>(entry);
  return top - 2 - kSavedRegisters;
}

}  // namespace hostgpu
