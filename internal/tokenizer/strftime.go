package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/ardanlabs/jinja"
)

var (
	timeDirective = regexp.MustCompile(`%-?.?`)
	timeLayouts   = map[string]string{
		"%Y": "2006", "%y": "06", "%m": "01", "%-m": "1", "%B": "January", "%b": "Jan",
		"%d": "02", "%-d": "2", "%e": "_2", "%j": "002", "%A": "Monday", "%a": "Mon",
		"%H": "15", "%I": "03", "%-I": "3", "%M": "04", "%S": "05", "%p": "PM",
		"%F": time.DateOnly, "%T": time.TimeOnly, "%%": "%",
	}
)

// strftimeNow replaces the library's version, which takes digits and month names in the format
// for parts of the date, and leaves unknown directives in the prompt.
func strftimeNow(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	if len(args) != 1 || !args[0].IsString() {
		return jinja.Undefined(), errors.New("strftime_now takes one format string")
	}
	now := time.Now()
	var err error
	text := timeDirective.ReplaceAllStringFunc(args[0].AsString(), func(directive string) string {
		layout, known := timeLayouts[directive]
		if !known {
			err = fmt.Errorf("strftime_now does not support %s", directive)
		}
		return now.Format(layout)
	})
	return jinja.NewString(text), err
}
