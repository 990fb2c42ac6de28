package tokenizer

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/dlclark/regexp2/v2"
)

// newPatternSplitter runs a pattern that has no hand-written splitter.
func newPatternSplitter(pattern string) (splitter, error) {
	translated, err := translatePattern(pattern)
	if err != nil {
		return nil, err
	}
	// With no limit on time or stack, matching cannot fail.
	compiled, err := regexp2.Compile(translated, regexp2.OptionMaxBacktrackingStackSize(-1))
	if err != nil {
		return nil, &UnsupportedError{fmt.Sprintf("Split pattern %q", pattern)}
	}
	return func(ends []int, text string, start int) []int {
		matches, _ := compiled.FindAllStringIndex(text[start:], -1)
		last := start
		cut := func(end int) {
			if end > last {
				ends, last = append(ends, end), end
			}
		}
		for _, match := range matches {
			cut(start + match[0])
			cut(start + match[1])
		}
		cut(len(text))
		return ends
	}, nil
}

// Patterns are written for Oniguruma. These are the elements that mean the same to regexp2,
// outside and inside brackets; a pattern with any other is refused.
var sharedElement = func() map[bool]*regexp.Regexp {
	const escape = `\\p\{\w+\}|\\[sSrntf]|\\[ -/:-@\[-` + "`" + `{-~]`
	return map[bool]*regexp.Regexp{
		false: regexp.MustCompile(`^(?:` + escape + `|` + regexp.QuoteMeta(contractions) +
			`|\(\?(?:[:=!>]|<[=!])|\(\?|\[\^?\]?|\{\d+,\d*\}\+?|\{\d+\}[+?]?|[^\\^${])`),
		true: regexp.MustCompile(`^(?:` + escape + `|&&|[^\\\[])`),
	}
}()

// lookalikes match sharedElement only so that they are not taken for two shorter elements.
var lookalikes = regexp.MustCompile(`^(?:\(\?|&&|\[\^?\]|\{.*\}\+|\{\d+\}\?)$`)

func translatePattern(pattern string) (string, error) {
	var translated strings.Builder
	inBrackets := false
	for rest := pattern; rest != ""; {
		element := sharedElement[inBrackets].FindString(rest)
		replacement, ok := element, element != "" && !lookalikes.MatchString(element)
		switch {
		case strings.HasPrefix(element, `\p`):
			if replacement, ok = categoryMembers(element[3 : len(element)-1]); !inBrackets {
				replacement = "[" + replacement + "]"
			}
		case strings.HasPrefix(element, "["), element == "]":
			inBrackets = element != "]"
		}
		if !ok {
			return "", &UnsupportedError{fmt.Sprintf("Split pattern %q, at %.12q", pattern, rest)}
		}
		translated.WriteString(replacement)
		rest = rest[len(element):]
	}
	return translated.String(), nil
}

// categoryMembers spells a general category of Unicode 16 for use inside brackets.
func categoryMembers(name string) (members string, ok bool) {
	var spelled strings.Builder
	for category, ranges := range categoryRanges() {
		if !strings.HasPrefix(category, name) {
			continue
		}
		ok = true
		for _, members := range ranges {
			fmt.Fprintf(&spelled, `\x{%X}-\x{%X}`, members.first, members.last)
		}
	}
	return spelled.String(), ok
}
