package yamlfile

import (
	"fmt"
	"strings"
	"time"
)

// Duration is a span of time that is written as 90s, 2m or 1h30m, or as a number of seconds. It also
// serves as a flag.
type Duration time.Duration

// UnmarshalText parses a duration.
func (d *Duration) UnmarshalText(text []byte) error {
	written := strings.ToLower(strings.ReplaceAll(string(text), " ", ""))
	if _, err := parseNumber(written); err == nil {
		written += "s"
	}
	parsed, err := time.ParseDuration(written)
	if err != nil || parsed < 0 {
		return fmt.Errorf("want a duration such as 90s, 5m or 2h, found %.60q", text)
	}
	*d = Duration(parsed)
	return nil
}

// MarshalText writes a duration as it is parsed.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

func (d Duration) String() string { return time.Duration(d).String() }

// Set parses a flag's value.
func (d *Duration) Set(text string) error { return d.UnmarshalText([]byte(text)) }

// Type names the value in a command's help.
func (*Duration) Type() string { return "duration" }
