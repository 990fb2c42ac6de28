// Package argparse rewrites a command line from the habits of Python's argparse to pflag's.
package argparse

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"plateau/internal/suggest"
)

var looksLikeFlag = regexp.MustCompile(`^-\D`)

// Unfold lets a flag be cut short as long as only one starts that way, and lets a list flag take all the
// values that follow it. Given twice, such a flag keeps only the later ones. It refuses unknown flags.
func Unfold(set *pflag.FlagSet, lists, args []string) (unfolded []string, err error) {
	var names []string
	set.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	for i := 0; i < len(args); i++ {
		typed, isFlag := strings.CutPrefix(args[i], "--")
		typed, value, joined := strings.Cut(typed, "=")
		if !isFlag || typed == "" || typed == "help" {
			unfolded = append(unfolded, args[i])
			continue
		}
		name, err := complete(strings.ReplaceAll(typed, "_", "-"), names)
		if err != nil {
			return nil, err
		}
		flag, isList := "--"+name, slices.Contains(lists, name)
		if isList {
			unfolded = slices.DeleteFunc(unfolded, func(arg string) bool { return strings.HasPrefix(arg, flag+"=") })
		}
		before := len(unfolded)
		if joined {
			unfolded = append(unfolded, flag+"="+value)
		} else if !isList {
			unfolded = append(unfolded, flag)
		}
		for ; isList && !joined && i+1 < len(args) && !looksLikeFlag.MatchString(args[i+1]); i++ {
			unfolded = append(unfolded, flag+"="+args[i+1])
		}
		if len(unfolded) == before {
			return nil, fmt.Errorf("%s needs at least one value", flag)
		}
	}
	return unfolded, nil
}

func complete(typed string, names []string) (string, error) {
	if slices.Contains(names, typed) {
		return typed, nil
	}
	matches := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, typed) })
	switch nearest := suggest.Nearest(typed, names); {
	case len(matches) == 1:
		return matches[0], nil
	case len(matches) > 1:
		return "", fmt.Errorf("--%s could be any of --%s", typed, strings.Join(matches, ", --"))
	case nearest != "":
		return "", fmt.Errorf("unknown flag --%s; did you mean --%s?", typed, nearest)
	}
	return "", fmt.Errorf("unknown flag --%s", typed)
}
