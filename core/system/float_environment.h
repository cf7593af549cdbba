#ifndef ADAPTPOOL_CORE_SYSTEM_FLOAT_ENVIRONMENT_H_
#define ADAPTPOOL_CORE_SYSTEM_FLOAT_ENVIRONMENT_H_

#include <cfenv>

namespace adaptpool::internal {

// While it lives, this thread's arithmetic is IEEE 754's default, whatever the host has set: it
// rounds to nearest, keeps subnormals and never traps.
class FloatEnvironment {
 public:
  FloatEnvironment() {
    fegetmode(&mode_);
    fesetmode(FE_DFL_MODE);
    if (had_overflowed_) std::feclearexcept(FE_OVERFLOW);
  }
  FloatEnvironment(const FloatEnvironment&) = delete;
  FloatEnvironment& operator=(const FloatEnvironment&) = delete;
  ~FloatEnvironment() {
    if (had_overflowed_) fesetexcept(FE_OVERFLOW);
    fesetmode(&mode_);
  }

  // Whether finite operands have given an infinite result since this thread's environment was made.
  // Operands that are NaN or inf already do not count.
  static bool Overflowed() { return std::fetestexcept(FE_OVERFLOW) != 0; }

 private:
  femode_t mode_ = {};
  bool had_overflowed_ = Overflowed();
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_SYSTEM_FLOAT_ENVIRONMENT_H_
