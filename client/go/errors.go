package adaptpool

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Error is the error of every failed call. [status.Code] reads its code, and [errors.Is] matches
// it to [context.Canceled] or [context.DeadlineExceeded] if that is why it failed.
type Error struct {
	// InvalidArgument for a wrong request, ResourceExhausted for a job above a limit, NotFound for
	// a [File] that is not there, and Unavailable if the retries ran out.
	Code codes.Code
	// The server's message.
	Message string
}

func (e *Error) Error() string { return "adaptpool: " + e.Message }

// GRPCStatus returns the error as a gRPC status.
func (e *Error) GRPCStatus() *status.Status { return status.New(e.Code, e.Message) }

// Is reports whether target is the context error that the code stands for.
func (e *Error) Is(target error) bool {
	return target == context.Canceled && e.Code == codes.Canceled ||
		target == context.DeadlineExceeded && e.Code == codes.DeadlineExceeded
}

func errorf(code codes.Code, format string, arguments ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, arguments...)}
}

func fromStatus(err error) error {
	if err == nil {
		return nil
	}
	s := status.Convert(err)
	return &Error{Code: s.Code(), Message: s.Message()}
}
