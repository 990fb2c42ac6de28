package report

import (
	"strings"
	"unicode"
)

// Printable blanks the control characters by which a name or a server's message could steer a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return ' '
		}
		return r
	}, text)
}

// MarkdownText keeps a user's text from being read as markup, in a line or in a table's cell.
func MarkdownText(text string) string {
	var escaped strings.Builder
	runes := []rune(strings.ReplaceAll(Printable(text), "\n", " "))
	inWord := func(i int) bool {
		return i >= 0 && i < len(runes) && (unicode.IsLetter(runes[i]) || unicode.IsDigit(runes[i]))
	}
	for i, r := range runes {
		// Within a word, as in most names, an underscore means nothing.
		if strings.ContainsRune("\\`*[]<>|&~$#", r) || r == '_' && (!inWord(i-1) || !inWord(i+1)) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}
