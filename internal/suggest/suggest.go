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

// Nearest returns the choice that is at most a few slips away, or nothing.
func Nearest(typed string, choices []string) (nearest string) {
	typed = strings.ToLower(typed[:min(len(typed), 100)])
	least := max(len(typed)/3, min(len(typed)-1, 2)) + 1
	for _, choice := range choices {
		if distance := levenshtein.ComputeDistance(typed, strings.ToLower(choice)); distance < least {
			nearest, least = choice, distance
		}
	}
	return nearest
}
