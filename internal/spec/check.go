package spec

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"plateau/internal/suggest"
	"plateau/internal/yamlfile"
)

// Limits on a spec, far above real use.
const (
	MaxConcurrency = 1 << 20
	MaxPoints      = 10_000
	maxClients     = 256
	maxGPUs        = 1 << 16
	maxVocabSize   = 1 << 22
	maxNameBytes   = 200
)

// Faults takes the faults of a check. The field is a pointer to the value at fault, which the
// receiver knows by its line or by its flag.
type Faults interface {
	Fault(field any, format string, args ...any)
}

var (
	unsafeInName = regexp.MustCompile(`[^\pL\pN._+=@,-]+|^[.-]+`)
	headerName   = regexp.MustCompile("^[!#$%&'*+.^_`|~0-9A-Za-z-]+$")
	controlChars = regexp.MustCompile(`[\x00-\x08\x0a-\x1f\x7f]`)
)

// SafeName makes a name fit to be a folder's.
func SafeName(name string) string { return unsafeInName.ReplaceAllString(name, "_") }

func (s *Spec) check() {
	faults := s.File
	checkName(faults, &s.Name)
	s.Check(faults)
	OneOf(faults, &s.Packing, WholeNode, Compact)
	s.checkWorkers()
	s.Site.check(faults)
	s.checkSteps()
	if len(s.Loads) == 0 {
		faults.Fault(&s.Loads, "at least one load is needed, such as [{isl: 1024, osl: 128, concurrency: 8}]")
	}
	points := 0
	for i := range s.Loads {
		l := &s.Loads[i]
		l.Check(faults)
		s.checkMode(l)
		if points += max(len(l.Concurrency), 1) * max(len(l.Rate), 1); points > MaxPoints {
			faults.Fault(&s.Loads, "more than the limit of %d points", MaxPoints)
		}
	}
}

// Check reports what is impossible about the client's settings.
func (c *Client) Check(faults Faults) {
	if c.Model == "" {
		faults.Fault(&c.Model, "is needed: the model's name or path")
	}
	Within(faults, &c.Clients, 0, maxClients)
	Within(faults, &c.VocabSize, 2, maxVocabSize)
	if controlChars.MatchString(c.APIKey) {
		faults.Fault(&c.APIKey, "has a line break or another control character")
	}
	for name, value := range c.Headers {
		switch {
		case !headerName.MatchString(name):
			faults.Fault(&c.Headers, "%q is not a header's name", name)
		case controlChars.MatchString(value):
			faults.Fault(&c.Headers, "the value of %s has a line break or another control character", name)
		case strings.EqualFold(name, "Content-Length"), strings.EqualFold(name, "Transfer-Encoding"), strings.EqualFold(name, "Accept-Encoding"):
			faults.Fault(&c.Headers, "%s is plateau's to set", name)
		}
	}
	if c.Timeouts.Start == 0 {
		faults.Fault(&c.Timeouts.Start, "must be longer than 0")
	}
}

func checkName(faults Faults, name *string) {
	if safe := SafeName(*name); safe != *name || len(safe) > maxNameBytes {
		faults.Fault(name, "names a folder, so it takes up to %d letters, digits and ._+=@,-; try %.*q", maxNameBytes, maxNameBytes/4, safe)
	}
}

func checkRoute(faults Faults, route *string) {
	if *route != "" && (!strings.HasPrefix(*route, "/") || strings.ContainsAny(*route, " \t") || controlChars.MatchString(*route)) {
		faults.Fault(route, "must be a path on the server that starts with /, not %q", *route)
	}
}

// Within checks a number against its bounds.
func Within[T int | float64](faults Faults, value *T, least, most T) {
	if inside := *value >= least && *value <= most; !inside { // NaN is not
		faults.Fault(value, "must be from %v to %v, not %v", least, most, *value)
	}
}

// OneOf checks a value against its choices, and gives it the choice's spelling. An empty value passes.
func OneOf(faults Faults, value *string, choices ...string) {
	if i := slices.IndexFunc(choices, func(choice string) bool { return yamlfile.SameKey(choice, *value) }); i >= 0 {
		*value = choices[i]
	} else if *value != "" {
		faults.Fault(value, "%q is unknown; %s", *value, suggest.Hint(*value, choices))
	}
}

// checkExtraBody refuses the fields by which requests would no longer be those that are scored.
func (t *Traffic) checkExtraBody(faults Faults) {
	for _, key := range []string{"prompt", "messages", "max_tokens", "max_completion_tokens", "stream"} {
		if _, given := t.ExtraBody[key]; given {
			faults.Fault(&t.ExtraBody, "%q is set by the load itself, and cannot be overridden", key)
		}
	}
	if n, _ := json.Marshal(t.ExtraBody["n"]); string(n) != "null" && string(n) != "1" {
		faults.Fault(&t.ExtraBody, `"n" must be 1: several choices in one stream cannot be timed as one`)
	}
	if _, err := json.Marshal(t.ExtraBody); err != nil {
		faults.Fault(&t.ExtraBody, "cannot be sent as JSON: %v", err)
	}
	if ignore, given := t.ExtraBody["ignore_eos"].(bool); given {
		t.IgnoreEOS = ignore
	}
}
