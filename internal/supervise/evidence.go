package supervise

import (
	"slices"
	"strings"
	"sync"
	"time"

	"plateau/internal/engine"
	"plateau/internal/launch/exec"
)

const (
	shownLines, shownWidth = 15, 300
	// carriesOn is how long after an error a rank must still be talking to have survived it.
	carriesOn = 10 * time.Second
)

// evidence keeps what a process's output says of how it ended.
type evidence struct {
	mu   sync.Mutex
	tail []string
	// troubles has each rank's latest.
	troubles map[int]*trouble
	// sealed is set when the job has failed, after which nothing is taken back.
	sealed  bool
	evicted string
}

// trouble is an error in a rank's output, with the lines that followed it.
type trouble struct {
	rank         int
	began, heard time.Time
	lines        []string
}

func (e *evidence) add(raw string, line exec.Line, now time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.tail = append(e.tail[max(len(e.tail)-shownLines+1, 0):], clipped(raw))
	if line.Evicted != "" {
		e.evicted = line.Evicted
	}
	if line.Rank < 0 || line.Exit != "" {
		return
	}
	t := e.troubles[line.Rank]
	if t != nil && !e.sealed && now.Sub(t.heard) > carriesOn {
		delete(e.troubles, line.Rank)
		t = nil
	}
	isError := engine.ShowsError(line.Text)
	if t == nil && !isError {
		return
	} else if t == nil {
		t = &trouble{rank: line.Rank, began: now}
		if e.troubles == nil {
			e.troubles = map[int]*trouble{}
		}
		e.troubles[line.Rank] = t
	}
	if isError {
		t.heard = now
	}
	// Python names the cause at the end of a traceback, so the first line and the last ones are kept.
	if len(t.lines) == shownLines {
		if !isError && engine.ShowsError(t.lines[shownLines-1]) && !strings.HasPrefix(line.Text, " ") {
			return
		}
		t.lines = slices.Delete(t.lines, 1, 2)
	}
	t.lines = append(t.lines, clipped(line.Text))
}

func clipped(text string) string { return strings.Clone(text[:min(len(text), shownWidth)]) }

// forget drops the errors so far, which the server has shown that it survived.
func (e *evidence) forget() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.sealed {
		clear(e.troubles)
	}
}

func (e *evidence) seal() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.sealed = true
}

// earliest is the trouble that began first, or nil.
func (e *evidence) earliest() (first *trouble) {
	for _, t := range e.troubles {
		if first == nil || t.began.Before(first.began) {
			first = t
		}
	}
	return first
}

// quoted indents lines, and takes out what would act on a terminal.
func quoted(lines []string) string {
	if len(lines) == 0 {
		return "  (it is empty)"
	}
	printable := func(c rune) rune {
		if c < ' ' && c != '\n' && c != '\t' {
			return -1
		}
		return c
	}
	return "  " + strings.Map(printable, strings.Join(lines, "\n  "))
}
