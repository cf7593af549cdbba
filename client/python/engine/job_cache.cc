#include "job_cache.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "arrays.h"
#include "job.h"

namespace adaptpool::python {
namespace {

namespace nb = nanobind;

// A call's arguments as bytes, which are equal only for calls that mean the same.
class Key {
 public:
  explicit Key(nb::handle prepare) { Put(prepare.ptr()); }

  // Each returns false for what is not constant, or too long.
  bool AddArray(nb::handle source, ArrayView& view) {
    if (!view.Read(source)) return false;
    bool requires_grad = false;
    if (view.is_tensor) {
      const PyTorch& torch = *PyTorch::Get();
      if (IsTrue(torch.is_neg(source)) || (!std::exchange(has_tensor_, true) && torch.IsWatching()))
        return false;
      requires_grad = IsTrue(source.attr(torch.requires_grad));
      records_ |= requires_grad && IsTrue(torch.is_grad_enabled());
    }
    return Put('a', view.dtype, view.big_endian, view.is_tensor, requires_grad, records_,
               static_cast<char>(view.rank)) &&
           PutBytes(std::as_bytes(view.shape())) && PutBytes(std::as_bytes(view.strides()));
  }

  bool Add(PyObject* value) {
    if (value == Py_None || value == Py_True || value == Py_False) return Put('c', value);
    if (PyLong_CheckExact(value)) {
      int overflow = 0;
      const int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
      return overflow == 0 && Put('i', number);
    }
    if (PyFloat_CheckExact(value)) return Put('f', PyFloat_AsDouble(value));
    if (PyUnicode_CheckExact(value)) return AddText(value);
    if (PyTuple_Check(value)) return AddItems('t', value, PyTuple_Size(value), PyTuple_GetItem);
    if (PyList_CheckExact(value)) return AddItems('l', value, PyList_Size(value), PyList_GetItem);
    if (PyDict_CheckExact(value)) return AddFields(value);
    return nb::handle(value).type().is(SpecType()) && Put('s') &&
           AddFields(nb::steal(PyObject_GenericGetDict(value, nullptr)).ptr());
  }

  std::string_view bytes() const { return {bytes_.data(), size_}; }
  // Each is null without one.
  nb::handle mask() const { return mask_; }
  const ArrayView* mask_view() const { return mask_.is_valid() ? &mask_view_ : nullptr; }

 private:
  static nb::handle SpecType() {
    static nb::handle type;
    if (!type.is_valid())
      type = nb::object(nb::module_::import_("adaptpool._spec").attr("Spec")).release();
    return type;
  }

  bool AddText(PyObject* value) {
    Py_ssize_t size = 0;
    const char* const text = PyUnicode_AsUTF8AndSize(value, &size);
    if (text == nullptr) PyErr_Clear();
    return text != nullptr && Put('u', size) && PutBytes(std::as_bytes(std::span(text, size)));
  }

  bool AddItems(char tag, PyObject* items, Py_ssize_t count,
                PyObject* (*item)(PyObject*, Py_ssize_t)) {
    bool constant = Put(tag, count);
    for (Py_ssize_t i = 0; constant && i < count; ++i) constant = Add(item(items, i));
    return constant;
  }

  bool AddFields(PyObject* fields) {
    bool constant = fields != nullptr && Put('d', PyDict_Size(fields));
    PyObject* name = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; constant && PyDict_Next(fields, &at, &name, &value) != 0;) {
      constant = PyUnicode_CheckExact(name) && AddText(name);
      if (constant && value != Py_None && bytes().ends_with("mask")) {
        constant = !std::exchange(mask_, value).is_valid() && AddArray(value, mask_view_) &&
                   mask_view_.IsRowMajor();
      } else {
        constant = constant && Add(value);
      }
    }
    return constant;
  }

  template <typename... Values>
  bool Put(const Values&... values) {
    return (PutBytes(std::as_bytes(std::span(&values, 1))) && ...);
  }

  bool PutBytes(std::span<const std::byte> more) {
    if (more.size() > bytes_.size() - size_) return false;
    std::memcpy(bytes_.data() + size_, more.data(), more.size());
    size_ += more.size();
    return true;
  }

  std::array<char, 2048> bytes_;
  size_t size_ = 0;
  bool has_tensor_ = false;
  bool records_ = false;  // Whether autograd records what is done to a tensor.
  nb::handle mask_;
  ArrayView mask_view_;
};

class Cache {
 public:
  struct Entry {
    nb::object prepare;  // So that no other function gets its address.
    nb::object prepared;
    const Job* job;  // Null if `prepared` is something else.
  };

  // Never destroyed, since Python may be gone by then.
  static Cache& Get() {
    static Cache& cache = *new Cache;
    return cache;
  }

  // A copy, since another thread may empty the cache while it is in use.
  template <class Make>
  Entry Find(const Key& key, nb::handle prepare, Make make) {
    if (const auto found = entries_.find(key.bytes()); found != entries_.end())
      return found->second;
    Entry entry = {nb::borrow(prepare), make(), nullptr};
    if (nb::isinstance<Job>(entry.prepared)) entry.job = nb::inst_ptr<Job>(entry.prepared);
    // A job's tables grow with its work, up to a MiB or so.
    const int64_t cost =
        entry.job != nullptr ? std::min<int64_t>(entry.job->work() >> 16, 7) + 1 : 2;
    Entries dropped;  // Their destructors may run Python, so they go last.
    cost_ += cost;
    if (cost_ > kMostCost) {
      dropped.swap(entries_);
      cost_ = cost;
    }
    entries_.emplace(key.bytes(), entry);
    return entry;
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  using Entries = std::unordered_map<std::string, Entry, Hash, std::equal_to<>>;

  // Several times the pools of a large model.
  static constexpr int64_t kMostCost = 1024;

  Entries entries_;
  int64_t cost_ = 0;
};

}  // namespace

nb::object Recall(nb::handle prepare, nb::handle input, const nb::tuple& arguments) {
  Key key(prepare);
  ArrayView view;
  if (!key.AddArray(input, view) || !key.Add(arguments.ptr())) return nb::none();
  const Cache::Entry entry =
      Cache::Get().Find(key, prepare, [&] { return prepare(input, *arguments); });
  if (entry.prepared.is_none()) return nb::none();
  if (entry.job != nullptr) return entry.job->Run(view, key.mask_view(), std::nullopt);
  return key.mask().is_valid() ? entry.prepared(input, key.mask()) : entry.prepared(input);
}

nb::object Kept(nb::handle prepare, const nb::tuple& arguments) {
  Key key(prepare);
  const auto make = [&] { return prepare(*arguments); };
  return key.Add(arguments.ptr()) ? Cache::Get().Find(key, prepare, make).prepared : make();
}

}  // namespace adaptpool::python
