#ifndef ADAPTPOOL_STATUS_MACROS_H_
#define ADAPTPOOL_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"

// Returns the status `expression` from the enclosing function unless it is OK.
#define ADAPTPOOL_RETURN_IF_ERROR(expression)                                     \
  do {                                                                            \
    if (::absl::Status adaptpool_status = (expression); !adaptpool_status.ok()) { \
      return adaptpool_status;                                                    \
    }                                                                             \
  } while (false)

// Moves the value of the StatusOr `expression` into `target`, which may be a declaration, or
// returns its error from the enclosing function.
#define ADAPTPOOL_ASSIGN_OR_RETURN(target, expression) \
  ADAPTPOOL_ASSIGN_OR_RETURN_AS(ADAPTPOOL_JOIN(adaptpool_result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ADAPTPOOL_ASSIGN_OR_RETURN_AS(result, target, expression) \
  auto result = (expression);                                     \
  if (!result.ok()) return std::move(result).status();            \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define ADAPTPOOL_JOIN(a, b) ADAPTPOOL_JOIN_EXPANDED(a, b)
#define ADAPTPOOL_JOIN_EXPANDED(a, b) a##b

#endif  // ADAPTPOOL_STATUS_MACROS_H_
