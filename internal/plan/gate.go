package plan

// shapeLoads fits a job's loads to a rehearsal and to the fill gate.
func (p *planner) shapeLoads(job *Job) {
	if p.rehearsing {
		p.shorten(job)
	}
	if first := &job.Loads[0]; first.Traffic.Gated() {
		job.Gate = min(first.Concurrency/p.Workers.Decode.Count, p.capacity())
	}
}
