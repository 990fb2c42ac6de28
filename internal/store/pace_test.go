package store

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestPaceSkipsOnlyRewritesThatOutweighTheWork(t *testing.T) {
	for _, c := range []struct {
		work, write time.Duration
		least, most int
	}{
		{0, time.Millisecond, 1000, 1000},
		{time.Minute, time.Second, 1000, 1000},
		{100 * time.Millisecond, 100 * time.Millisecond, 55, 70},
	} {
		synctest.Test(t, func(t *testing.T) {
			var pace Pace
			written := 0
			for range 1000 {
				time.Sleep(c.work)
				if err := pace.Rewrite(func() error { time.Sleep(c.write); return errors.ErrUnsupported }); err != nil {
					written++
				}
			}
			if written < c.least || written > c.most {
				t.Errorf("%+v: %d rewrites", c, written)
			}
		})
	}
}
