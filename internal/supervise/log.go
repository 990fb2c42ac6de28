package supervise

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"sync"

	"plateau/internal/secret"
)

const (
	maxLogLine = 64 << 10
	// maxBacklog is how much output may wait for a slow file system before the process has to.
	maxBacklog = 64 << 20
)

// processLog writes a process's output to its file in whole lines, with secrets masked. It never fails
// and seldom waits, since a server whose output is not read would block.
type processLog struct {
	file    *os.File
	secrets *secret.Set
	// observe sees each piece before the file does.
	observe func(text string)
	partial []byte

	mu      sync.Mutex
	backlog strings.Builder
	writing bool
	writer  sync.WaitGroup
	err     error // the first failure to write
}

func (l *processLog) Write(p []byte) (int, error) {
	l.partial = append(l.partial, p...)
	if end := bytes.LastIndexAny(l.partial, "\r\n"); end >= 0 {
		l.flush(end + 1)
	} else if len(l.partial) > maxLogLine {
		l.flush(len(l.partial))
	}
	return len(p), nil
}

func (l *processLog) flush(size int) {
	text := l.secrets.Hide(string(l.partial[:size]))
	l.partial = l.partial[:copy(l.partial, l.partial[size:])]
	l.observe(text)
	l.mu.Lock()
	l.backlog.WriteString(text)
	if !l.writing {
		l.writing = true
		l.writer.Go(l.drain)
	}
	full := l.backlog.Len() > maxBacklog
	l.mu.Unlock()
	if full {
		l.writer.Wait()
	}
}

func (l *processLog) drain() {
	for {
		l.mu.Lock()
		text := l.backlog.String()
		l.backlog.Reset()
		l.writing = text != ""
		l.mu.Unlock()
		if text == "" {
			return
		}
		if _, err := l.file.WriteString(text); l.err == nil {
			l.err = err
		}
	}
}

// close writes what is left, once the process has ended.
func (l *processLog) close() error {
	l.flush(len(l.partial))
	l.writer.Wait()
	return errors.Join(l.err, l.file.Close())
}
