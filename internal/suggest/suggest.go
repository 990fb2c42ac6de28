// Package suggest finds what a user probably meant to type.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Hint names the nearest choice, or all of them if none is near.
func Hint(typed string, choices []string) string {
	if nearest := Nearest(typed, choices); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "the choices are " + strings.Join(choices, ", ")
}

// Nearest returns the choice that is at most a third of its letters away, or nothing.
func Nearest(typed string, choices []string) string {
	return within(max(len(typed)/3, min(len(typed)-1, 2)), typed, choices)
}

// Slip returns the choice that is so near that it must have been meant, or nothing.
func Slip(typed string, choices []string) string {
	return within(min(1+len(typed)/8, 2), typed, choices)
}

func within(edits int, typed string, choices []string) (nearest string) {
	typed = strings.ToLower(typed)
	for _, choice := range choices {
		if max(len(choice)-len(typed), len(typed)-len(choice)) > edits {
			continue
		}
		if distance := levenshtein.ComputeDistance(typed, strings.ToLower(choice)); distance <= edits {
			nearest, edits = choice, distance-1
		}
	}
	return nearest
}
