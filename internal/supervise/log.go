package supervise

import (
	"bytes"
	"os"
	"strings"

	"plateau/internal/secret"
)

const (
	maxLogLine = 64 << 10
	tailLines  = 15
	tailWidth  = 300
)

// serverLog writes a process's output to its file with secrets masked, and keeps the last lines to
// explain a failure. It never fails, since a server whose output is not read would block.
type serverLog struct {
	file    *os.File
	secrets *secret.Set
	partial []byte
	tail    []string
	err     error // the first failure to write
}

func (l *serverLog) Write(p []byte) (int, error) {
	l.partial = append(l.partial, p...)
	if end := bytes.LastIndexAny(l.partial, "\r\n"); end >= 0 {
		l.flush(end + 1)
	} else if len(l.partial) > maxLogLine {
		l.flush(len(l.partial))
	}
	return len(p), nil
}

func (l *serverLog) flush(size int) {
	text := l.secrets.Hide(string(l.partial[:size]))
	l.partial = l.partial[:copy(l.partial, l.partial[size:])]
	if _, err := l.file.WriteString(text); l.err == nil {
		l.err = err
	}
	for line := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == '\r' || c == '\n' }) {
		l.tail = append(l.tail[max(len(l.tail)-tailLines+1, 0):], line[:min(len(line), tailWidth)])
	}
}

// finish writes what is left, once the process has ended, and returns the last lines, indented.
func (l *serverLog) finish() string {
	l.flush(len(l.partial))
	if len(l.tail) == 0 {
		return "  (it is empty)"
	}
	printable := func(c rune) rune {
		if c < ' ' && c != '\n' && c != '\t' {
			return -1
		}
		return c
	}
	return "  " + strings.Map(printable, strings.Join(l.tail, "\n  "))
}
