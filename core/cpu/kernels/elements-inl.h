// How the elements of each dtype become lanes, and back. An element type has:
//
//   Lane    the type that is computed in
//   kSize   bytes per element
//   Load    one vector of lanes from elements at any alignment
//   Store   the reverse, if results have this type
//   Top     one vector of lanes from the top kSize bytes of each lane of another

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_ELEMENTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_ELEMENTS_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_ELEMENTS_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_ELEMENTS_INL_H_
#endif

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "adaptpool/dtype.h"
#include "core/cpu/kernels/float16-inl.h"
#include "core/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

template <typename T>
struct Native {
  using Lane = T;
  static constexpr int64_t kSize = sizeof(T);
  static HWY_INLINE Vec<T> Load(const std::byte* from) { return LoadBytes(Tag<T>(), from); }
  static HWY_INLINE void Store(Vec<T> v, std::byte* to) { StoreBytes(v, Tag<T>(), to); }
  static HWY_INLINE Vec<T> Top(IndexVec<T> bits) { return hn::BitCast(Tag<T>(), bits); }
};

struct Float16 {
  using Lane = float;
  static constexpr int64_t kSize = 2;
  static constexpr int32_t kInfinityBits = 0x7C00;
  static HWY_INLINE Vec<float> Load(const std::byte* from) { return LoadFloat16(from); }
  static HWY_INLINE void Store(Vec<float> v, std::byte* to) { StoreFloat16(v, to); }
  static HWY_INLINE Vec<float> Top(Vec<int32_t> bits) {
    return Float16FromBits(hn::ShiftRight<16>(hn::BitCast(Tag<uint32_t>(), bits)));
  }
};

struct BFloat16 {
  using Lane = float;
  static constexpr int64_t kSize = 2;
  static constexpr int32_t kInfinityBits = 0x7F80;
  static HWY_INLINE Vec<float> Load(const std::byte* from) { return LoadBFloat16(from); }
  static HWY_INLINE void Store(Vec<float> v, std::byte* to) { StoreBFloat16(v, to); }
  static HWY_INLINE Vec<float> Top(Vec<int32_t> bits) {
    return hn::BitCast(Tag<float>(), hn::And(bits, SetBits<int32_t>(0xFFFF0000)));
  }
};

// The integer of type `T` at the top of each lane.
template <typename T, typename Lane>
HWY_INLINE Vec<Lane> TopInteger(Vec<Lane> bits) {
  const Tag<std::conditional_t<std::is_signed_v<T>, Lane, hwy::MakeUnsigned<Lane>>> d;
  return hn::BitCast(Tag<Lane>(),
                     hn::ShiftRight<8 * (sizeof(Lane) - sizeof(T))>(hn::BitCast(d, bits)));
}

// An 8- or 16-bit integer.
template <typename T, typename Wide = int32_t>
struct Widened {
  using Lane = Wide;
  using Narrow = hn::Rebind<T, Tag<Lane>>;
  static constexpr int64_t kSize = sizeof(T);
  static HWY_INLINE Vec<Lane> Load(const std::byte* from) {
    return hn::PromoteTo(Tag<Lane>(), LoadBytes(Narrow(), from));
  }
  static HWY_INLINE void Store(Vec<Lane> v, std::byte* to) {
    StoreBytes(hn::DemoteTo(Narrow(), v), Narrow(), to);
  }
  static HWY_INLINE Vec<Lane> Top(Vec<Lane> bits) { return TopInteger<T, Lane>(bits); }
};

// An integer of any size in lanes that are as wide or wider. It can only be loaded.
template <typename T, typename Wide>
struct Extended {
  using Lane = Wide;
  static constexpr int64_t kSize = sizeof(T);
  static HWY_INLINE Vec<Lane> Load(const std::byte* from) {
    const Tag<Lane> d;
    if constexpr (sizeof(T) == sizeof(Lane)) {
      return LoadBytes(d, from);
    } else {
      const auto narrow = LoadBytes(hn::Rebind<T, Tag<Lane>>(), from);
      if constexpr (std::is_same_v<T, uint32_t>) {
        return hn::BitCast(d, hn::PromoteTo(Tag<uint64_t>(), narrow));
      } else if constexpr (sizeof(T) < 4 && sizeof(Lane) == 8) {
        return hn::PromoteTo(d, hn::PromoteTo(hn::Rebind<int32_t, Tag<Lane>>(), narrow));
      } else {
        return hn::PromoteTo(d, narrow);
      }
    }
  }
};

// An integer to be averaged. Summing in floats cannot wrap, and meets the same error bound.
template <typename T>
struct AsFloat {
  using Integer = T;
  using Lane = std::conditional_t<sizeof(T) <= 2, float, double>;
  static constexpr int64_t kSize = sizeof(T);
  static HWY_INLINE Vec<Lane> Load(const std::byte* from) {
    const Tag<Lane> d;
    const hn::Rebind<int32_t, Tag<Lane>> d32;
    if constexpr (sizeof(T) <= 2) {
      return hn::ConvertTo(d, Widened<T>::Load(from));
    } else if constexpr (std::is_same_v<T, int32_t>) {
      return hn::PromoteTo(d, LoadBytes(d32, from));
    } else if constexpr (std::is_same_v<T, uint32_t>) {
      const auto centered = hn::Xor(LoadBytes(d32, from), hn::Set(d32, INT32_MIN));
      return hn::Add(hn::PromoteTo(d, centered), hn::Set(d, 0x1p31));
    } else {
      return hn::ConvertTo(d, LoadBytes(Tag<T>(), from));
    }
  }
  static HWY_INLINE Vec<Lane> Top(IndexVec<Lane> bits) {
    if constexpr (sizeof(T) == sizeof(Lane)) {
      return hn::ConvertTo(Tag<Lane>(), hn::BitCast(Tag<T>(), bits));
    } else {
      return hn::ConvertTo(Tag<Lane>(), TopInteger<T, Index<Lane>>(bits));
    }
  }
};

// Calls `visit` with the element type in which a dtype is averaged.
template <class Visit>
auto VisitSummed(DType dtype, Visit visit) {
  switch (dtype) {
      // clang-format off
    case DType::kFloat32: return visit(Native<float>());
    case DType::kFloat64: return visit(Native<double>());
    case DType::kFloat16: return visit(Float16());
    case DType::kBFloat16: return visit(BFloat16());
    case DType::kInt8: return visit(AsFloat<int8_t>());
    case DType::kInt16: return visit(AsFloat<int16_t>());
    case DType::kInt32: return visit(AsFloat<int32_t>());
    case DType::kInt64: return visit(AsFloat<int64_t>());
    case DType::kUInt8: return visit(AsFloat<uint8_t>());
    case DType::kUInt16: return visit(AsFloat<uint16_t>());
    case DType::kUInt32: return visit(AsFloat<uint32_t>());
    case DType::kUInt64: break;
      // clang-format on
  }
  return visit(AsFloat<uint64_t>());
}

// Lanes that are narrower than an element's own, but in which a sweep or a chunk is exact. `Cell`
// loads elements into them, and `Result` loads them into the element's lanes.
template <class Element>
struct Compact {
  using Cell = Element;
};

template <typename T>
struct Compact<Widened<T>> {
  using Cell = Native<T>;
  using Result = Widened<T>;
};

template <typename T>
  requires(sizeof(T) == 1)
struct Compact<AsFloat<T>> {
  using Cell = Widened<T, int16_t>;
  using Result = AsFloat<int16_t>;
};

template <class Element>
inline constexpr bool kHasCompact = !std::is_same_v<typename Compact<Element>::Cell, Element>;

// A vector of compact lanes, as several of the element's own.
template <class Element>
class Expansion {
 public:
  using Narrow = typename Compact<Element>::Cell::Lane;
  using Lane = typename Element::Lane;

  HWY_INLINE explicit Expansion(Vec<Narrow> compact) { StoreBytes(compact, Tag<Narrow>(), bytes_); }

  HWY_INLINE Vec<Lane> operator[](int64_t i) const {
    return Compact<Element>::Result::Load(bytes_ + i * kLanes<Lane> * kBytes<Narrow>);
  }

 private:
  std::byte bytes_[kVectorBytes<Narrow>];
};

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
