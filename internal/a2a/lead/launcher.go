package lead

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"plateau/internal/a2a/world"
)

// The variables in which launchers tell a process its rank.
const (
	mpirunIndex = "OMPI_COMM_WORLD_RANK"
	srunIndex   = "SLURM_PROCID"
)

// joinLimit is how long ranks that have been started may take to find each other.
const joinLimit = time.Minute

// Task is this process as one of those that srun or mpirun started. The zero Task is a process on its own.
type Task struct {
	Index, Count  int
	acrossNodes   bool
	indexVariable string
	// key is the same in all tasks of one launch, and in no others.
	key string
}

// FindTask reads the launcher's variables. A lone task may start ranks of its own: it is often a shell.
func FindTask(ranksGiven bool) (Task, error) {
	number := func(variable string) int {
		n, _ := strconv.Atoi(os.Getenv(variable)) // zero if it is not set
		return n
	}
	key := func(variables ...string) string {
		hash := sha256.New()
		for _, variable := range variables {
			fmt.Fprintln(hash, os.Getenv(variable))
		}
		return fmt.Sprintf("%.8x", hash.Sum(nil))
	}
	if count := number("OMPI_COMM_WORLD_SIZE"); count > 1 || count == 1 && !ranksGiven {
		return Task{number(mpirunIndex), count, number("OMPI_COMM_WORLD_LOCAL_SIZE") < count, mpirunIndex, key("PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports")}, nil
	}
	if count := number("SLURM_STEP_NUM_TASKS"); count > 1 {
		return Task{number(srunIndex), count, number("SLURM_STEP_NUM_NODES") > 1, srunIndex, key("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT", "SLURM_LAUNCH_NODE_IPADDR", "SLURM_SRUN_COMM_PORT")}, nil
	}
	if number("PMI_SIZE") > 1 {
		return Task{}, errors.New("this launcher is not known: use srun, or Open MPI's mpirun")
	}
	return Task{}, nil
}

// meetingPlace is the file in which the first task invites the others.
func (b *Benchmark) meetingPlace() string {
	dir := "."
	if !b.Task.acrossNodes {
		dir = os.TempDir()
	}
	return filepath.Join(cmp.Or(b.SharedDir, dir), ".plateau-a2a-"+b.Task.key)
}

const sharedDirAdvice = "name a folder that all nodes share with --shared_dir"

// invite writes a file that only this user can read, since it holds the token.
func invite(path string, invitation world.Invitation) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = errors.Join(json.NewEncoder(file).Encode(invitation), file.Close())
	}
	if err != nil {
		return fmt.Errorf("invite the other ranks: %w: %s", err, sharedDirAdvice)
	}
	return nil
}

func awaitInvitation(ctx context.Context, path string) (invitation world.Invitation, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, joinLimit, fmt.Errorf("rank 0 did not write %s within %s: if it is running, %s", path, joinLimit, sharedDirAdvice))
	defer cancel()
	for ticks := time.Tick(20 * time.Millisecond); ; {
		if dir, err := os.Open(filepath.Dir(path)); err == nil {
			dir.Close() // opening it makes NFS forget that the file was not there
		}
		if text, err := os.ReadFile(path); err == nil && ownFile(path) && json.Unmarshal(text, &invitation) == nil {
			return invitation, nil
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return invitation, context.Cause(ctx)
		}
	}
}
