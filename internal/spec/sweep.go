package spec

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/types"
	"github.com/expr-lang/expr/vm"
	"go.yaml.in/yaml/v4"

	"plateau/internal/suggest"
	"plateau/internal/yamlfile"
)

// MaxSweep bounds the points of a sweep.
const MaxSweep = 100_000

// sweep yields the document once for each row of its sweep and each combination of that row's lists,
// the last key varying fastest, with every ${expression} replaced by its value.
func sweep(report *yamlfile.Report, root *yaml.Node, stem string) iter.Seq[*yaml.Node] {
	return func(yield func(*yaml.Node) bool) {
		given := yamlfile.Lookup(root, "sweep")
		if yamlfile.IsNull(given) {
			yield(root)
			return
		}
		if !checkSweep(report, given) {
			return
		}
		template := yamlfile.Without(root, "sweep")
		name := yamlfile.Lookup(template, "name")
		if yamlfile.IsNull(name) {
			name = yamlfile.Placed(yamlfile.Value(stem), root)
		}
		for _, row := range yamlfile.Items(given) {
			e := &evaluator{report: report, programs: map[string]*vm.Program{}, nodes: map[string]*yaml.Node{}, values: map[string]any{}}
			for label := range e.combinations(row.Content, "") {
				report.Context = "at " + label
				before := report.Faults()
				document := yamlfile.Rewrite(template, e.substitute)
				if !strings.Contains(name.Value, "${") {
					document = yamlfile.With(document, yamlfile.Placed(yamlfile.Value(name.Value+"-"+SafeName(label)), name), "name")
				}
				if report.Faults() == before && !yield(document) {
					return
				}
			}
		}
	}
}

func checkSweep(report *yamlfile.Report, given *yaml.Node) (sound bool) {
	before, total := report.Faults(), 0
	for _, row := range yamlfile.Items(given) {
		if row.Kind != yaml.MappingNode || len(row.Content) == 0 {
			report.FaultAt(row, "sweep: want names with values or lists, such as {tp: 8, batch: [1, 64]}")
		}
		size := 1
		for key, values := range yamlfile.Pairs(row) {
			if size = min(size*len(alternatives(values)), MaxSweep+1); len(alternatives(values)) == 0 {
				report.FaultAt(values, "sweep: %s has no values", key.Value)
			}
		}
		total += size
	}
	if total > MaxSweep || len(given.Content) == 0 && given.Kind == yaml.SequenceNode {
		report.FaultAt(given, "sweep: must make from 1 to the limit of %d jobs", MaxSweep)
	}
	return report.Faults() == before
}

func alternatives(values *yaml.Node) []*yaml.Node {
	if values.Kind == yaml.SequenceNode {
		return values.Content
	}
	return []*yaml.Node{values}
}

// evaluator holds one combination of a row at a time.
type evaluator struct {
	report   *yamlfile.Report
	programs map[string]*vm.Program
	machine  vm.VM
	nodes    map[string]*yaml.Node
	values   map[string]any
}

// combinations sets the evaluator to each in turn, and yields its label, such as dep8_batch64.
func (e *evaluator) combinations(pairs []*yaml.Node, label string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if len(pairs) == 0 {
			yield(strings.TrimPrefix(label, "_"))
			return
		}
		name := pairs[0].Value
		for i, node := range alternatives(pairs[1]) {
			var value any
			if err := node.Decode(&value); err != nil {
				e.report.FaultAt(node, "sweep: %s: %v", name, err)
			}
			e.nodes[name], e.values[name] = node, value
			shown := node.Value
			if node.Kind != yaml.ScalarNode {
				shown = fmt.Sprint(i + 1)
			}
			for whole := range e.combinations(pairs[2:], label+"_"+name+shown) {
				if !yield(whole) {
					return
				}
			}
		}
	}
}

// substitute gives a scalar that is one expression that expression's value and type, and drops it if
// that is nil. In any other scalar the values become text. $${ is a literal ${.
func (e *evaluator) substitute(scalar *yaml.Node) *yaml.Node {
	if !strings.Contains(scalar.Value, "${") {
		return scalar
	}
	var text strings.Builder
	for rest := scalar.Value; ; {
		before, after, found := strings.Cut(rest, "${")
		if text.WriteString(before); !found {
			return yamlfile.Placed(yamlfile.Value(text.String()), scalar)
		}
		if strings.HasSuffix(before, "$") {
			text.WriteString("{")
			rest = after
			continue
		}
		end := closingBrace(after)
		value, err := e.evaluate(strings.TrimSpace(after[:max(end, 0)]))
		if err != nil {
			e.report.FaultAt(scalar, "${%.80s: %v", after[:max(end+1, 0)], err)
			return scalar
		}
		if rest = after[end+1:]; len(scalar.Value) > end+len("${}") {
			text.WriteString(value.Value)
		} else if yamlfile.IsNull(value) {
			return nil
		} else {
			placed := *value
			placed.Line = 0
			return yamlfile.Placed(&placed, scalar)
		}
	}
}

func closingBrace(text string) int {
	depth := 1
	return strings.IndexFunc(text, func(c rune) bool {
		switch c {
		case '{':
			depth++
		case '}':
			depth--
		}
		return depth == 0
	})
}

func (e *evaluator) evaluate(source string) (_ *yaml.Node, err error) {
	if node := e.nodes[source]; node != nil {
		return node, nil // as it was spelled
	}
	program := e.programs[source]
	if source == "" {
		return nil, errors.New("is empty or never closed")
	} else if program == nil {
		if program, err = e.compile(source); err != nil {
			return nil, err
		}
		e.programs[source] = program
	}
	value, err := e.machine.Run(program, e.values)
	if number, isNumber := value.(float64); err == nil && isNumber && (math.IsInf(number, 0) || math.IsNaN(number)) {
		err = errors.New("divides by zero")
	}
	return yamlfile.Value(value), firstLine(err)
}

func (e *evaluator) compile(source string) (*vm.Program, error) {
	// A name may have a different type in each combination, so the compiler is told of names only.
	names := types.Map{}
	for name := range e.values {
		names[name] = types.Any
	}
	program, err := expr.Compile(source, expr.Env(names), expr.DisableBuiltin("now"))
	if err = firstLine(err); err != nil && strings.HasPrefix(err.Error(), "unknown name ") {
		typed := strings.Fields(err.Error())[2]
		return nil, fmt.Errorf("the sweep's row has no %q; %s (write $${ for a literal ${)", typed, suggest.Hint(typed, slices.Sorted(maps.Keys(names))))
	}
	return program, err
}

// firstLine drops the picture of the source that follows an expression's error.
func firstLine(err error) error {
	if err == nil {
		return nil
	}
	line, _, _ := strings.Cut(err.Error(), "\n")
	return errors.New(line)
}
