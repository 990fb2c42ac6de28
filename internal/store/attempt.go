package store

import (
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"

	"plateau/internal/result"
)

const attemptPrefix = "attempt-"

// Attempt is the folder of one try at a job.
type Attempt struct {
	Dir string
	// Number counts from 1.
	Number int

	run *Run
}

func (r *Run) attempt(job string, n int) *Attempt {
	return &Attempt{Dir: filepath.Join(r.jobDir(job), attemptPrefix+strconv.Itoa(n)), Number: n, run: r}
}

// NewAttempt makes the next folder for a job, and leaves the earlier ones as they are.
func (r *Run) NewAttempt(job string) (*Attempt, error) {
	if err := os.MkdirAll(r.jobDir(job), 0o777); err != nil {
		return nil, err
	}
	earlier, err := r.Attempts(job)
	if err != nil {
		return nil, err
	}
	n := 1
	if len(earlier) > 0 {
		n += earlier[len(earlier)-1].Number
	}
	attempt := r.attempt(job, n)
	return attempt, os.Mkdir(attempt.Dir, 0o777)
}

// Attempts lists a job's, the first one first.
func (r *Run) Attempts(job string) (attempts []*Attempt, err error) {
	names, err := list(r.jobDir(job))
	for _, name := range names {
		if rest, is := strings.CutPrefix(name, attemptPrefix); is && number(rest) > 0 {
			attempts = append(attempts, r.attempt(job, number(rest)))
		}
	}
	slices.SortFunc(attempts, func(a, b *Attempt) int { return a.Number - b.Number })
	return attempts, err
}

// number is the one that a name begins with, or zero.
func number(name string) int {
	digits, _, _ := strings.Cut(name, "-")
	n, _ := strconv.Atoi(digits)
	return n
}

// CreateLog makes the log of a process.
func (a *Attempt) CreateLog(process string) (*os.File, error) {
	return os.OpenFile(filepath.Join(a.Dir, process+".log"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

// SavePoint stores the job's i-th point with its records and any other files. On a full disk the
// point may still fit where the rest did not, so all are tried.
func (a *Attempt) SavePoint(i int, point *result.Point, trace *result.Trace, files map[string]func(io.Writer) error) error {
	dir := filepath.Join(a.Dir, loadsFolder, fmt.Sprintf("%03d-%s", i+1, point.Load))
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	var errs []error
	if trace != nil {
		errs = append(errs, Write(filepath.Join(dir, recordsFile), func(w io.Writer) error { return encodeTrace(w, trace) }), SaveSketch(dir, trace))
	}
	for name, content := range files {
		errs = append(errs, Write(filepath.Join(dir, name), content))
	}
	return errors.Join(append(errs, WriteJSON(filepath.Join(dir, pointFile), point))...)
}

// encodeTrace writes JSON Lines: the trace, then one line for each record.
func encodeTrace(w io.Writer, trace *result.Trace) error {
	compressed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	if err != nil {
		return err
	}
	lines := json.NewEncoder(compressed)
	err = lines.Encode(trace)
	for i := 0; err == nil && i < len(trace.Records); i++ {
		err = lines.Encode(&trace.Records[i])
	}
	return errors.Join(err, compressed.Close())
}

// Trace reads the raw records of a point.
func (s *Stored) Trace() (*result.Trace, error) {
	file, err := os.Open(filepath.Join(s.Dir, recordsFile))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	compressed, err := zstd.NewReader(file)
	if err != nil {
		return nil, err
	}
	defer compressed.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	lines, trace := jsontext.NewDecoder(compressed), &result.Trace{}
	if err := jsonv2.UnmarshalDecode(lines, trace, json.DefaultOptionsV1()); err != nil {
		return nil, fmt.Errorf("%s:1: %w", file.Name(), err)
	}
	// The file's size bounds the room, since a load may have ended early. A record takes several bytes of it.
	trace.Records = slices.Grow(trace.Records, min(max(trace.Intent.Requests, 0), int(info.Size()/8)))
	for record := new(result.Record); ; *record = (result.Record{}) {
		if err := jsonv2.UnmarshalDecode(lines, record); errors.Is(err, io.EOF) {
			return trace, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file.Name(), len(trace.Records)+2, err)
		}
		trace.Records = append(trace.Records, *record)
	}
}
