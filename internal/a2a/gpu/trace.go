package gpu

import (
	"fmt"
	"slices"

	"plateau/internal/a2a"
	"plateau/internal/a2a/cuda"
)

// identify learns what CUPTI calls the events, since NCCL records others, and drops all earlier records.
func (d *device) identify(events []cuda.Handle) map[uint32]bool {
	if d.tracer == nil {
		return nil
	}
	d.driver.Synchronize()
	_, _, _ = d.tracer.Collect() // a fault that lasts is found by breakDown
	for _, event := range events {
		d.driver.Record(event, d.stream, 0)
	}
	d.driver.Synchronize()
	_, marks, _ := d.tracer.Collect()
	ids := map[uint32]bool{}
	for _, mark := range marks {
		ids[mark.ID] = true
	}
	return ids
}

// breakDown adds the kernels of a run to its timing, if they are wanted.
func (d *device) breakDown(timing *a2a.Timing, ids map[uint32]bool) error {
	if d.tracer == nil {
		return d.untraced
	}
	spans, marks, err := d.tracer.Collect()
	if err != nil {
		return err
	}
	var times []int64
	for _, mark := range marks {
		if ids[mark.ID] && mark.Time != 0 {
			times = append(times, mark.Time)
		}
	}
	if want := marksInRound * len(timing.Dispatch); len(times) != want {
		return fmt.Errorf("CUPTI gave the times of %d events, and %d were recorded", len(times), want)
	}
	slices.Sort(times)
	timing.Attribute(spans, times)
	return nil
}
