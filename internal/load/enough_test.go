package load

import (
	"testing"
	"time"

	"plateau/internal/result"
	"plateau/internal/testenv"
	"plateau/internal/workload"
)

func TestALoadThatHasEnoughClosesItsStreamsWithoutFault(t *testing.T) {
	mock := testenv.Serve(t, func(c *testenv.Call) {
		if c.Serial == 3 { // the last to arrive, so that all are in flight
			c.Answer()
			return
		}
		for c.Request.Context().Err() == nil {
			c.Tokens(1, 5*time.Millisecond)
		}
	})
	cfg := config(t, mock.Listener.Addr().String(), 1000, 4, workload.Arrivals{})
	cfg.Enough = func(*result.Record) bool { return true }
	trace, failures := send(t.Context(), t, cfg)
	if len(trace.Records) != 4 || failures[result.FailSurplus] != 3 || trace.EndedEarly != nil || len(mock.Calls()) != 4 {
		t.Errorf("%d records of %d requests, failures %v, ended %v", len(trace.Records), len(mock.Calls()), failures, trace.EndedEarly)
	}
}
