// Package retries says when a failed RPC is sent again. tests/conformance/retries.json holds all
// clients to this.
package retries

import (
	"regexp"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// FirstContact is how long a client that has never reached a server waits for one.
	FirstContact   = 4 * time.Second
	firstBackoff   = 20 * time.Millisecond
	longestBackoff = time.Second
)

// IsTransient allows for gRPC having other codes than Unavailable for calls that a server drops as
// it stops or runs short of memory.
func IsTransient(s *status.Status) bool {
	return s.Code() == codes.Unavailable || s.Code() == codes.Canceled ||
		s.Code() == codes.Unknown && strings.Contains(s.Message(), "Stream removed") ||
		s.Code() == codes.ResourceExhausted && strings.Contains(s.Message(), "RST_STREAM")
}

// Retries gives the pauses of one RPC, between the rounds in which every replica has failed.
type Retries struct {
	Target    string
	RetryFor  time.Duration
	Connected bool

	backoff, paused, tried time.Duration
}

// ContactLeft is what is left of [FirstContact].
func (r *Retries) ContactLeft() time.Duration { return FirstContact - r.paused - r.tried }

// Pause returns false to give up. The jitter, from 0 to 1, keeps clients from returning together.
func (r *Retries) Pause(round time.Duration, jitter float64) (time.Duration, bool) {
	r.tried += round
	r.backoff = min(max(2*r.backoff, firstBackoff), longestBackoff)
	pause := min(time.Duration(float64(r.backoff)*(1+jitter)/2), r.RetryFor-r.paused)
	if !r.Connected {
		pause = min(pause, r.ContactLeft())
	}
	r.paused += pause
	return pause, pause > 0
}

var preamble = regexp.MustCompile(`^.*?[Ll]ast error: (UNKNOWN: |UNAVAILABLE: )?`)

// Error takes the last failure's message, which loses its load balancer's preamble.
func (r *Retries) Error(cause string, deadlinePassed bool) error {
	message := "cannot connect to " + r.Target
	if r.Connected {
		message = "the server at " + r.Target + " is unavailable"
	}
	message += ": " + strings.ReplaceAll(preamble.ReplaceAllString(cause, ""), "\n", " ")
	if deadlinePassed {
		return status.Error(codes.DeadlineExceeded, "the deadline passed; "+message)
	}
	return status.Error(codes.Unavailable, message)
}
