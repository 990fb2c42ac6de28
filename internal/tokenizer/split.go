package tokenizer

import (
	"strings"
	"unicode/utf8"
)

// A splitter cuts text[start:] into pieces and appends the offset at which each ends. Matches of
// its pattern are pieces, and so are the stretches between them.
type splitter func(ends []int, text string, start int) []int

const (
	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)`
	spaceRuns    = `\s*[\r\n]+|\s+(?!\S)|\s+`
	wordPrefix   = `[^\r\n\p{L}\p{N}]?`
	notLower     = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`
	notUpper     = `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`

	gpt2Pattern   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	llamaPattern  = contractions + `|` + wordPrefix + `\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|` + spaceRuns
	qwenPattern   = contractions + `|` + wordPrefix + `\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|` + spaceRuns
	gptOSSPattern = wordPrefix + notLower + `*` + notUpper + `+` + contractions + `?|` +
		wordPrefix + notLower + `+` + notUpper + `*` + contractions + `?|` +
		`\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|` + spaceRuns

	deepSeekNumberPattern = `\p{N}{1,3}`
	deepSeekCJKPattern    = "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+"
	deepSeekWordPattern   = "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|" +
		"[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"

	// The Digits pre-tokenizer asks Rust, which also knows the numbers new in Unicode 17 and 18.
	digitPattern = "[\\p{N}\U00011DE0-\U00011DE9\U0001246F\U00012475-\U0001247F\U00012550-\U00012686\U00016FF4-\U00016FF6]"
)

// handWritten has, for each common pattern, a function that returns where the piece that begins
// at an offset ends. They run several times faster than the pattern itself.
var handWritten = map[string]func(text string, at int) int{
	gpt2Pattern:           gpt2Piece,
	llamaPattern:          func(text string, at int) int { return llamaPiece(text, at, 3) },
	qwenPattern:           func(text string, at int) int { return llamaPiece(text, at, 1) },
	gptOSSPattern:         gptOSSPiece,
	deepSeekNumberPattern: deepSeekNumberPiece,
	deepSeekCJKPattern:    deepSeekCJKPiece,
	deepSeekWordPattern:   deepSeekWordPiece,
}

func newSplitter(pattern string) (splitter, error) {
	pieceEnd, ok := handWritten[pattern]
	if !ok {
		return newPatternSplitter(pattern)
	}
	return func(ends []int, text string, at int) []int {
		for at < len(text) {
			at = pieceEnd(text, at)
			ends = append(ends, at)
		}
		return ends
	}, nil
}

func gpt2Piece(text string, at int) int {
	if end := skipContraction(text, at); end > at && !strings.ContainsAny(text[at:end], "STREVMLDſ") {
		return end
	}
	switch first, next := classAt(text, skipBlank(text, at)); {
	case first&letter != 0:
		return skip(text, next, letter)
	case first&number != 0:
		return skip(text, next, number)
	case first&nonWord != 0:
		return skip(text, next, nonWord)
	}
	return leaveLastSpace(text, at, skip(text, at, space))
}

func llamaPiece(text string, at, maxDigits int) int {
	first, next := classAt(text, at)
	switch {
	case first&letter != 0:
		return skip(text, next, letter)
	case first&number != 0:
		return skipDigits(text, at, maxDigits)
	case text[at] == '\'':
		if end := skipContraction(text, at); end > at {
			return end
		}
	}
	if end := skip(text, next, letter); end > next && !isNewline(text[at]) {
		return end
	}
	return symbolsOrSpaces(text, at, nonWord, false)
}

func gptOSSPiece(text string, at int) int {
	first, next := classAt(text, at)
	if first&number != 0 {
		return skipDigits(text, at, 3)
	}
	start := next
	if first&(letter|mark) != 0 || isNewline(text[at]) {
		start = at
	}
	if end := skipCasedWord(text, start); end > start {
		return skipContraction(text, end)
	}
	return symbolsOrSpaces(text, at, nonWord, true)
}

// skipCasedWord passes capitals and then small letters. Marks and uncased letters count as either.
func skipCasedWord(text string, at int) int {
	const either = uncased | mark
	lastEither := 0
	for {
		switch found, next := classAt(text, at); {
		case found&lower != 0:
			return skip(text, next, lower|either)
		case found&either != 0:
			at, lastEither = next, next
		case found&upper != 0:
			at = next
		case lastEither > 0: // the pattern prefers a word that ends in something other than a capital
			return lastEither
		default:
			return at
		}
	}
}

func deepSeekNumberPiece(text string, at int) int {
	if end := skipDigits(text, at, 3); end > at {
		return end
	}
	return skip(text, at, ^number)
}

func deepSeekCJKPiece(text string, at int) int {
	isCJK := func(r rune) bool { return r >= 0x3040 && (r <= 0x30FF || 0x4E00 <= r && r <= 0x9FA5) }
	first, _ := utf8.DecodeRuneInString(text[at:])
	inside := isCJK(first)
	for i, r := range text[at:] {
		if isCJK(r) != inside {
			return at + i
		}
	}
	return len(text)
}

func deepSeekWordPiece(text string, at int) int {
	first, next := classAt(text, at)
	if first&symbolic != 0 {
		if end := skipASCIILetters(text, next); end > next && text[at] < utf8.RuneSelf {
			return end
		}
	} else if end := skip(text, next, letter|mark); first&(letter|mark) != 0 || end > next && !isNewline(text[at]) {
		return end
	}
	if first&(number|other) == 0 {
		return symbolsOrSpaces(text, at, symbolic, false)
	}
	// Nothing matches these, except that the last may be the prefix of a word.
	end := skip(text, next, number|other)
	if following, _ := classAt(text, end); following&(letter|mark) != 0 {
		return previousCharacter(text, end)
	}
	return end
}

// symbolsOrSpaces matches ` ?[symbols]+[\r\n]*`, perhaps with "/" among the newlines, or spaceRuns.
func symbolsOrSpaces(text string, at int, symbols class, trailingSlashes bool) int {
	start := skipBlank(text, at)
	if end := skip(text, start, symbols); end > start {
		for end < len(text) && (isNewline(text[end]) || trailingSlashes && text[end] == '/') {
			end++
		}
		return end
	}
	end := skip(text, at, space)
	for i := end; i > at; i-- {
		if isNewline(text[i-1]) {
			return i
		}
	}
	return leaveLastSpace(text, at, end)
}

// leaveLastSpace matches `\s+(?!\S)|\s+` on the white space text[start:end].
func leaveLastSpace(text string, start, end int) int {
	if last := previousCharacter(text, end); end < len(text) && last > start {
		return last
	}
	return end
}

func previousCharacter(text string, at int) int {
	_, width := utf8.DecodeLastRuneInString(text[:at])
	return at - width
}

func skipContraction(text string, at int) int {
	if at+1 >= len(text) || text[at] != '\'' {
		return at
	}
	const toLower = 'a' - 'A'
	first, second := text[at+1]|toLower, byte(0)
	if at+2 < len(text) {
		second = text[at+2] | toLower
	}
	switch {
	case first == 's', first == 't', first == 'm', first == 'd':
		return at + 2
	case (first == 'r' || first == 'v') && second == 'e', first == 'l' && second == 'l',
		strings.HasPrefix(text[at:], "'ſ"): // the long s folds to s
		return at + 3
	}
	return at
}

func skipDigits(text string, at, limit int) int {
	for range limit {
		found, next := classAt(text, at)
		if found&number == 0 {
			break
		}
		at = next
	}
	return at
}

func skipASCIILetters(text string, at int) int {
	for at < len(text) && (text[at]|0x20)-'a' < 26 {
		at++
	}
	return at
}

func skipBlank(text string, at int) int {
	if text[at] == ' ' {
		return at + 1
	}
	return at
}

func isNewline(b byte) bool { return b == '\n' || b == '\r' }
