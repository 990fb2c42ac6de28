package srun

import (
	"strings"
	"testing"

	"plateau/internal/launch/exec"
)

func TestWhatSrunPrintsIsUnderstood(t *testing.T) {
	const limit = "slurmstepd: error: *** STEP 7.1 ON node01 CANCELLED AT 2027-01-05T10:00:00 DUE TO TIME LIMIT ***"
	const ownFault = "[2027-01-05T10:00:00.001] error: *** STEP 7.1 ON node01 CANCELLED AT 2027-01-05T10:00:00 DUE TO TASK FAILURE ***"
	for text, want := range map[string]exec.Line{
		"0: " + ownFault:  {Rank: -1, Text: ownFault},
		" 3: loading: 5%": {Rank: 3, Text: "loading: 5%"},
		"srun: error: node02: task 5: Exited with exit code 9": {Rank: 5, Exit: "exit status 9"},
		"srun: error: node02: tasks 4-7: Killed":               {Rank: 4, Exit: "killed"},
		"2: srun: error: node02: task 5: Killed":               {Rank: 2, Text: "srun: error: node02: task 5: Killed"},
		"0: " + limit:                                          {Rank: -1, Text: limit, Evicted: "due to time limit"},
	} {
		if want.Text == "" {
			want.Text = text
		}
		if got := (step{"node01"}).Parse(text); got != want {
			t.Errorf("%q: got %+v, want %+v", text, got, want)
		}
	}
}

func FuzzOutput(f *testing.F) {
	f.Add("srun: error: n: task 99999999999999999999: Killed")
	f.Fuzz(func(t *testing.T, text string) {
		ranks := step{"a", "b"}
		if line := ranks.Parse(text); !strings.HasSuffix(text, line.Text) || ranks.Host(line.Rank) == "" {
			t.Errorf("%+v", line)
		}
		// Nothing that a rank prints can pass for its own end.
		if line := ranks.Parse("1: " + text); line.Exit != "" {
			t.Errorf("%+v", line)
		}
	})
}
