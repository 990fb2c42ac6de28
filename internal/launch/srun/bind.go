package srun

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"plateau/internal/launch/exec"
	"plateau/internal/node"
	"plateau/internal/plan"
)

// If a planned port is taken, all move up by a multiple of portStride. They stay below the ephemeral range.
const portStride, portShifts = 500, 20

// Bind asks every node, in one step, for the job's paths, its ports and its GPUs.
func (l *Launcher) Bind(ctx context.Context, job *plan.Job, dir string) (b plan.Binding, answers []node.Answer, err error) {
	question := node.Question{Paths: job.NodePaths(), Ports: job.Ports(), Shifts: l.shifts(job), GPUs: !job.Simulated()}
	if answers, err = l.ask(ctx, job, dir, question); err != nil {
		return b, nil, err
	}
	var faults []error
	for i, answer := range answers {
		if answer.Missing != "" && len(faults) < 3 {
			faults = append(faults, fmt.Errorf("on %s: %s", l.Hosts[i], answer.Missing))
		}
		question.Shifts = slices.DeleteFunc(question.Shifts, func(shift int) bool { return slices.Contains(answer.Taken, shift) })
		if len(question.Shifts) == 0 {
			return b, nil, fmt.Errorf("on %s: another program listens on one of the ports %v", l.Hosts[i], question.Ports)
		}
	}
	b = plan.Binding{Hosts: l.Hosts, Ports: map[int]int{}, Plateau: l.Program}
	for _, port := range question.Ports {
		b.Ports[port] = port + question.Shifts[0]
	}
	return b, answers, errors.Join(faults...)
}

// shifts are in order of preference. Jobs that share a node would all find the same ports free while
// their models load, so each begins with a shift of its own.
func (l *Launcher) shifts(job *plan.Job) (shifts []int) {
	if job.FixedPort {
		return []int{0}
	}
	first := 0
	if !job.Exclusive() {
		first, _ = strconv.Atoi(l.JobID) // any will do
	}
	for i := range portShifts {
		shifts = append(shifts, (first+i)%portShifts*portStride)
	}
	return shifts
}

func (l *Launcher) ask(ctx context.Context, job *plan.Job, dir string, question node.Question) ([]node.Answer, error) {
	text, _ := json.Marshal(question) // plain data
	process := plan.Step("check", job.Nodes, l.Program, "inside", "node", string(text))
	process.Uncontained = true
	command, err := l.Command(job, &process, dir)
	if err != nil {
		return nil, err
	}
	var output strings.Builder
	command.Output = &output
	running, err := exec.Start(command)
	if err != nil {
		return nil, err
	}
	select {
	case <-running.Exited():
	case <-ctx.Done():
	}
	if running.Stop(0, nil); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	answers, answered := make([]node.Answer, job.Nodes), 0
	for text := range strings.Lines(output.String()) {
		if line := command.Relay.Parse(text); line.Rank >= 0 && line.Rank < job.Nodes && json.Unmarshal([]byte(line.Text), &answers[line.Rank]) == nil {
			answered++
		}
	}
	if !running.Succeeded() || answered < job.Nodes {
		return nil, fmt.Errorf("only %d of %d nodes could be checked (%s):\n%.2000s", answered, job.Nodes, running.Status(), strings.TrimSpace(output.String()))
	}
	return answers, nil
}
