package suite

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// mostShards is far above any CI's number of jobs.
const mostShards = 10_000

// Shard is one of some groups, counted from 1. The zero value is all the tests.
type Shard struct{ Number, Of int }

// Set parses I/N, as a flag's value.
func (s *Shard) Set(text string) error {
	number, of, _ := strings.Cut(text, "/")
	s.Number, _ = strconv.Atoi(strings.TrimSpace(number))
	if s.Of, _ = strconv.Atoi(strings.TrimSpace(of)); s.Number < 1 || s.Number > s.Of {
		return errors.New("want I/N, with I from 1 to N, as in 2/4")
	} else if s.Of > mostShards {
		return fmt.Errorf("more than the limit of %d shards", mostShards)
	}
	return nil
}

func (s *Shard) String() string {
	if s.Of == 0 {
		return ""
	}
	return fmt.Sprintf("%d/%d", s.Number, s.Of)
}

// Type names the value in a command's help.
func (*Shard) Type() string { return "I/N" }

// Take has the shard's tests.
func (s Shard) Take(tests []Test) []Test { return Split(tests, max(s.Of, 1))[max(s.Number, 1)-1] }

// Split is pytest-split's least_duration: from the longest test down, each goes to the lightest group.
// A group keeps the order of the list.
func Split(tests []Test, n int) [][]Test {
	total, known := 0.0, 0.0
	for i := range tests {
		if tests[i].Seconds != nil {
			total, known = total+*tests[i].Seconds, known+1
		}
	}
	usual := 1.0
	if known > 0 {
		usual = total / known
	}
	seconds, names, order := make([]float64, len(tests)), make([]string, len(tests)), make([]int, len(tests))
	for i := range tests {
		seconds[i], names[i], order[i] = *cmp.Or(tests[i].Seconds, &usual), itemName(tests[i].Name), i
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(seconds[b], seconds[a]), cmp.Compare(names[a], names[b]))
	})

	loads, groupOf := make([]float64, n), make([]int, len(tests))
	for _, i := range order {
		groupOf[i] = slices.Index(loads, slices.Min(loads))
		loads[groupOf[i]] += seconds[i]
	}
	groups := slices.Repeat([][]Test{{}}, n)
	for i := range tests {
		groups[groupOf[i]] = append(groups[groupOf[i]], tests[i])
	}
	return groups
}

// itemName is how pytest prints a test, which breaks ties: without its file or class.
func itemName(name string) string {
	head, _, _ := strings.Cut(name, "[")
	return name[strings.LastIndexByte(head, ':')+1:] + ">"
}
