package srun

import (
	"regexp"
	"strconv"
	"strings"

	"plateau/internal/launch/exec"
)

// step is the host of each rank of one.
type step []string

var (
	taskExit = regexp.MustCompile(`^srun: error: \S+: tasks? (\d+)\S*: (.+)`)
	// A step also ends "due to task failure", which is its own doing.
	eviction = regexp.MustCompile(`\*\*\* (?:STEP|JOB) .* CANCELLED AT \S+ (DUE TO (?:TIME LIMIT|PREEMPTION|NODE FAILURE|JOB REQUEUE))`)
)

func (s step) Host(rank int) string { return s[min(max(rank, 0), len(s)-1)] }

// Parse takes the label off a rank's line, and reads the remarks of srun and slurmstepd.
func (s step) Parse(text string) exec.Line {
	line := exec.Line{Rank: -1, Text: text}
	if label, rest, found := strings.Cut(text, ": "); found && len(label) < 8 {
		if rank, err := strconv.Atoi(strings.TrimSpace(label)); err == nil && rank >= 0 {
			line.Rank, line.Text = rank, rest
		}
	}
	if match := taskExit.FindStringSubmatch(text); match != nil {
		line.Rank, _ = strconv.Atoi(match[1]) // digits
		line.Exit = strings.ToLower(strings.Replace(match[2], "Exited with exit code", "exit status", 1))
	} else if strings.Contains(line.Text, "slurmstepd") || strings.Contains(line.Text, " CANCELLED AT ") {
		line.Rank = -1
		if match := eviction.FindStringSubmatch(text); match != nil {
			line.Evicted = strings.ToLower(match[1])
		}
	}
	return line
}
