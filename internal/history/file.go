package history

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"plateau/internal/store"
)

// Format is the version of a history's files. docs/ci.md defines it.
const Format = 1

// header is a file's first line.
type header struct {
	Format int `json:"plateau_history"`
	// CRC32 covers the other lines, less carriage returns, which git may add.
	CRC32 uint32 `json:"crc32"`
}

// Each other line has one of these as its type.
const (
	typePoint  = "point"
	typeConfig = "config"
	typeAccept = "accept"
)

type pointLine struct {
	Type string `json:"type"`
	Key
	Kind string `json:"kind"`
	Entry
	Metrics json.RawMessage `json:"metrics"`
}

type configLine struct {
	Type     string          `json:"type"`
	Config   string          `json:"config"`
	Settings json.RawMessage `json:"settings"`
}

type acceptLine struct {
	Type string `json:"type"`
	Key
	Acceptance
}

// content is the lines of one file.
type content struct {
	points  []pointLine
	configs []configLine
	accepts []acceptLine
}

// write adds a file. Its name follows from its content, so that writers need no lock and git no merge.
func (c *content) write(dir string, date time.Time) error {
	var body bytes.Buffer
	lines := json.NewEncoder(&body)
	if err := errors.Join(encodeAll(lines, c.configs), encodeAll(lines, c.points), encodeAll(lines, c.accepts)); err != nil {
		return err
	}
	sum := sha256.Sum256(body.Bytes())
	path := filepath.Join(dir, date.Format("2006-01"), fmt.Sprintf("%s-%x.jsonl", date.Format("20060102-150405"), sum[:8]))
	return store.WriteOnce(path, func(w io.Writer) error {
		if err := json.NewEncoder(w).Encode(header{Format, crc32.ChecksumIEEE(body.Bytes())}); err != nil {
			return err
		}
		_, err := body.WriteTo(w)
		return err
	})
}

func encodeAll[T any](lines *json.Encoder, values []T) error {
	for i := range values {
		if err := lines.Encode(&values[i]); err != nil {
			return err
		}
	}
	return nil
}

func (c *content) read(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return c.parse(path, data)
}

func (c *content) parse(path string, data []byte) error {
	const remedy = "restore it, or move it out of the history"
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(data, []byte("\r"), nil)
	}
	first, body, _ := bytes.Cut(bytes.TrimPrefix(data, []byte("\uFEFF")), []byte("\n"))
	var h header
	switch err := json.Unmarshal(first, &h); {
	case err != nil || h.Format < 1:
		return fmt.Errorf("%s:1: this file is corrupt or no history's, as it lacks the header: %s", path, remedy)
	case h.Format > Format:
		return fmt.Errorf("%s:1: it has format %d, and this plateau reads up to format %d: upgrade plateau", path, h.Format, Format)
	case h.CRC32 != crc32.ChecksumIEEE(body):
		return fmt.Errorf("%s: this file is corrupt, as its checksum does not match: %s", path, remedy)
	}
	number := 1
	for line := range strings.Lines(string(body)) {
		number++
		if err := c.parseLine(line); err != nil {
			return fmt.Errorf("%s:%d: %w", path, number, err)
		}
	}
	return nil
}

// parseLine passes over types and keys that it does not know, which later releases may add.
func (c *content) parseLine(line string) (err error) {
	switch gjson.Get(line, "type").Str {
	case typePoint:
		c.points = append(c.points, pointLine{})
		return c.points[len(c.points)-1].parse(line)
	case typeConfig:
		c.configs = append(c.configs, configLine{Config: gjson.Get(line, "config").Str, Settings: json.RawMessage(gjson.Get(line, "settings").Raw)})
	case typeAccept:
		c.accepts = append(c.accepts, acceptLine{})
		return json.Unmarshal([]byte(line), &c.accepts[len(c.accepts)-1])
	}
	return nil
}

// parse is by gjson, since nearly all of a history is these lines.
func (p *pointLine) parse(line string) (err error) {
	var date string
	for key, value := range gjson.Parse(line).ForEach {
		switch key.Str {
		case "case":
			p.Case = value.Str
		case "hardware":
			p.Hardware = value.Str
		case "branch":
			p.Branch = value.Str
		case "kind":
			p.Kind = value.Str
		case "id":
			p.ID = value.Str
		case "time":
			date = value.Str
		case "run":
			p.Run = value.Str
		case "commit":
			p.Commit = value.Str
		case "image":
			p.Image = value.Str
		case "engine_version":
			p.EngineVersion = value.Str
		case "config":
			p.Config = value.Str
		case "seconds":
			p.Seconds = value.Num
		case "metrics":
			p.metrics = value.Raw
		}
	}
	p.Time, err = time.Parse(time.RFC3339, date)
	return err
}
