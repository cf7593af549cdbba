// Python works out what a call means, which takes longer than a small pool does. Here is what it
// found for each kind of call, so that a repeated one runs no Python. The GIL guards it.

#ifndef ADAPTPOOL_CLIENT_PYTHON_ENGINE_JOB_CACHE_H_
#define ADAPTPOOL_CLIENT_PYTHON_ENGINE_JOB_CACHE_H_

#include <nanobind/nanobind.h>

namespace adaptpool::python {

// Runs `prepare(input, *arguments)`, which gives a Job, on `input`. A dict or a Spec among the
// arguments may have one row-major array as its `mask`, which the Job must take at each run.
//
// Returns None, and the caller must take the long way, unless the call is a usual one: the input is
// a plain array or tensor that PyTorch is not following, the arguments are constants, and `prepare`
// does not give None. It may also give a function of the input and any mask, as it must to record a
// gradient.
nanobind::object Recall(nanobind::handle prepare, nanobind::handle input,
                        const nanobind::tuple& arguments);

// `prepare(*arguments)`, which is kept if those are constants.
nanobind::object Kept(nanobind::handle prepare, const nanobind::tuple& arguments);

}  // namespace adaptpool::python

#endif  // ADAPTPOOL_CLIENT_PYTHON_ENGINE_JOB_CACHE_H_
