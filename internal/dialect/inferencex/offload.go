package inferencex

import (
	"fmt"
	"math/big"
	"strconv"
)

// mostDRAMMiB is 3 TB, beyond which upstream does not count a node's memory.
const mostDRAMMiB = 2_861_022

// offloadBudget is the GB of DRAM to which a server, or a prefill worker, may offload its KV cache:
// its GPUs' share of a node's. The arithmetic is exact, as upstream's decimals are.
func (m *Master) offloadBudget(j *job) (int, error) {
	if j.row.KVOffloading != dramOffload {
		return 0, nil
	}
	node, described := m.runners.Hardware[j.entry.Runner]
	if !described {
		return 0, fmt.Errorf("kv-offloading: %s has no hardware for the runner %q", m.runnerPath, j.entry.Runner)
	}
	gpus := j.row.gpus()
	if j.entry.Multinode {
		if gpus = j.row.Prefill.gpus(); max(gpus, node.GPUsPerNode)%min(gpus, node.GPUsPerNode) != 0 {
			return 0, fmt.Errorf("kv-offloading: prefill workers of %d GPUs do not fill nodes of %d evenly", gpus, node.GPUsPerNode)
		}
	} else if gpus > node.GPUsPerNode {
		return 0, fmt.Errorf("kv-offloading: a server of %d GPUs does not fit a node of %d", gpus, node.GPUsPerNode)
	}
	budget, _ := new(big.Rat).SetString(strconv.FormatFloat(j.replay.DRAMShare, 'g', -1, 64)) // a finite number always parses
	budget.Mul(budget, big.NewRat(int64(min(node.DRAMMiB, mostDRAMMiB))<<20, 1e9))
	budget.Mul(budget, big.NewRat(int64(min(gpus, node.GPUsPerNode)), int64(node.GPUsPerNode)))
	return int(new(big.Int).Quo(budget.Num(), budget.Denom()).Int64()), nil
}
