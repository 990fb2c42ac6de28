// Package glob matches names, in which a slash is a character like any other, against patterns.
package glob

import (
	"path"
	"strings"
)

func flat(text string) string { return strings.ReplaceAll(text, "/", "\x00") }

// MatchExactly heeds letter case. A malformed pattern matches only itself.
func MatchExactly(pattern, name string) bool {
	matches, _ := path.Match(strings.ReplaceAll(flat(pattern), "[!", "[^"), flat(name))
	return matches || pattern == name
}

// Match ignores letter case.
func Match(pattern, name string) bool {
	return MatchExactly(strings.ToLower(pattern), strings.ToLower(name))
}

// MatchCase also lets a job stand for its loads, and a load for itself on any basis.
func MatchCase(pattern, key string) bool { return Match(pattern, key) || Match(pattern+"/*", key) }
