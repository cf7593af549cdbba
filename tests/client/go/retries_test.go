package adaptpool_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"adaptpool/client/go/internal/retries"
)

type statusCase struct {
	Code    codes.Code
	Message string
}

type retriesCase struct {
	Name           string
	Connected      bool
	RetryForMs     time.Duration `json:"retry_for_ms"`
	RoundMs        time.Duration `json:"round_ms"`
	Jitter         float64
	DeadlinePassed bool            `json:"deadline_passed"`
	PausesMs       []time.Duration `json:"pauses_ms"`
	Failure, Error *statusCase
}

func TestRetries(t *testing.T) {
	for _, c := range readCases[retriesCase](t, "retries.json") {
		t.Run(c.Name, func(t *testing.T) {
			if got := retries.IsTransient(status.New(c.Failure.Code, c.Failure.Message)); got != (c.Error != nil) {
				t.Fatalf("IsTransient is %v", got)
			} else if !got {
				return
			}
			r := retries.Retries{Target: "a:1,b:2", RetryFor: c.RetryForMs * time.Millisecond, Connected: c.Connected}
			var pauses []time.Duration
			for {
				pause, again := r.Pause(c.RoundMs*time.Millisecond, c.Jitter)
				if !again {
					break
				}
				pauses = append(pauses, pause/time.Millisecond)
			}
			if !slices.Equal(pauses, c.PausesMs) {
				t.Errorf("the pauses are %d, want %d", pauses, c.PausesMs)
			}
			s := status.Convert(r.Error(c.Failure.Message, c.DeadlinePassed))
			if got := (statusCase{s.Code(), s.Message()}); got != *c.Error {
				t.Errorf("got %v, want %v", got, *c.Error)
			}
		})
	}
}
