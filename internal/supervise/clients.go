package supervise

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"plateau/internal/engine"
	"plateau/internal/launch/exec"
	"plateau/internal/measure"
	"plateau/internal/plan"
)

// startClient starts the i-th of the processes that share a load. They take the job's nodes in turn.
func (d *deployment) startClient(i int) (*measure.Remote, error) {
	process := plan.Step(fmt.Sprintf("client-%d", i), 1, d.program, "inside", "client")
	process.Role, process.Uncontained, process.Placement[0].Node = engine.ClientRole, true, i%d.job.Nodes
	command, err := d.Launcher.Command(&d.job, &process, d.attempt.Dir)
	if err != nil {
		return nil, err
	}
	theirInput, orders, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirInput.Close()
	reports, theirOutput, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, orders.Close())
	}
	defer theirOutput.Close()
	var complaints bytes.Buffer
	command.Stdin, command.Stdout, command.Output = theirInput, theirOutput, &complaints
	running, err := exec.Start(command)
	if err != nil {
		return nil, errors.Join(err, orders.Close(), reports.Close())
	}
	return &measure.Remote{
		Name: fmt.Sprintf("client %d on %s", i, d.hosts[i%d.job.Nodes]), Orders: orders, Reports: reports,
		Stop: func() string {
			orders.Close()
			running.Stop(failedGrace, d.Hurry)
			reports.Close()
			return fmt.Sprintf("%s: %.500s", running.Status(), strings.TrimSpace(complaints.String()))
		},
	}, nil
}
