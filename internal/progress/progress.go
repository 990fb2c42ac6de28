// Package progress tells a user what is going on: one live line on a terminal, and plain lines at
// intervals in a log.
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"plateau/internal/load"
)

const (
	terminalEvery = 200 * time.Millisecond
	logEvery      = 10 * time.Second
	lineUp        = "\x1b[A"
	clearBelow    = "\r\x1b[J"
)

// Display writes to stderr or its stand-in. A nil Display shows nothing.
type Display struct {
	mu       sync.Mutex
	out      io.Writer
	terminal int // its descriptor, or -1 for a log
	every    time.Duration
	above    int // lines of the live text that are above the cursor
}

// New returns a display that suits its writer.
func New(out io.Writer) *Display {
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		return &Display{out: out, terminal: int(file.Fd()), every: terminalEvery}
	}
	return &Display{out: out, terminal: -1, every: logEvery}
}

// Say writes a line that stays.
func (d *Display) Say(format string, args ...any) {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.terminal >= 0 {
		d.draw("")
	}
	fmt.Fprintf(d.out, format+"\n", args...)
}

// Wait shows how long something has been taking, until the returned function is called.
func (d *Display) Wait(what string) (stop func()) {
	return d.show(func(elapsed time.Duration) string { return fmt.Sprintf("%s, %s", what, elapsed.Round(time.Second)) })
}

// Follow shows a load's counts, until the returned function is called. A total of zero is not known.
func (d *Display) Follow(name string, total int, counts *load.Progress) (stop func()) {
	return d.show(func(elapsed time.Duration) string {
		failed := counts.Failed.Load()
		done := fmt.Sprint(counts.Succeeded.Load() + failed)
		if total > 0 {
			done += fmt.Sprintf("/%d", total)
		}
		line := fmt.Sprintf("%s: %s done, %d in flight", name, done, counts.InFlight.Load())
		if failed > 0 {
			line += fmt.Sprintf(", %d failed", failed)
		}
		return fmt.Sprintf("%s, %d tokens, %s", line, counts.OutputTokens.Load(), elapsed.Round(time.Second))
	})
}

func (d *Display) show(line func(elapsed time.Duration) string) (stop func()) {
	if d == nil {
		return func() {}
	}
	began, done := time.Now(), make(chan struct{})
	var shown sync.WaitGroup
	shown.Go(func() {
		for ticks := time.Tick(d.every); ; {
			select {
			case <-ticks:
				d.update(line(time.Since(began)))
			case <-done:
				d.update("")
				return
			}
		}
	})
	return func() {
		close(done)
		shown.Wait()
	}
}

func (d *Display) update(line string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.terminal < 0 {
		if line != "" {
			fmt.Fprintln(d.out, line)
		}
		return
	}
	d.draw(line)
}

// Live shows lines on a terminal until the next thing is shown. A log gets none of them.
func (d *Display) Live(text string) {
	if d != nil && d.terminal >= 0 {
		d.update(text)
	}
}

// draw replaces the live text. It is cut to the window, since what wraps or scrolls could not be taken back.
func (d *Display) draw(text string) {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	if width, height, err := term.GetSize(d.terminal); err == nil && width > 1 && height > 2 {
		if hidden := len(lines) - (height - 2); hidden > 1 {
			lines = append(lines[:height-2], fmt.Sprintf("and %d more", hidden))
		}
		for i := range lines {
			lines[i] = fmt.Sprintf("%.*s", width-1, lines[i])
		}
	}
	fmt.Fprint(d.out, strings.Repeat(lineUp, d.above), clearBelow, strings.Join(lines, "\n"))
	d.above = len(lines) - 1
}
