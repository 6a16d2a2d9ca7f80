package textfile

import "bytes"

// StrictJSON drops # and // comments and trailing commas, and puts quotes around
// the NaN and Infinity that Python writes. It leaves any other mistake to the
// decoder, and copies nothing if there is nothing to change.
func StrictJSON(text []byte) []byte {
	var changed []byte
	copied := 0
	for at, end := 0, 0; at < len(text); at = end {
		replace := func(with string) {
			changed, copied = append(append(changed, text[copied:at]...), with...), end
		}
		switch end = at + 1; text[at] {
		case '"':
			end = stringEnd(text, at)
		case ',':
			if next := skipBlank(text, end); next < len(text) && (text[next] == ']' || text[next] == '}') {
				replace(" ")
			}
		case '#', '/':
			if length := commentLength(text[at:]); length > 0 {
				end = at + length
				replace("")
			}
		case 'N', 'I', '-':
			for _, word := range [...]string{"NaN", "Infinity", "-Infinity"} {
				if bytes.HasPrefix(text[at:], []byte(word)) {
					end = at + len(word)
					replace(`"` + word + `"`)
				}
			}
		}
	}
	if copied == 0 {
		return text
	}
	return append(changed, text[copied:]...)
}

// stringEnd returns the offset past the string that starts at start.
func stringEnd(text []byte, start int) int {
	for at := start + 1; at < len(text); at++ {
		switch text[at] {
		case '"':
			return at + 1
		case '\\':
			at++
		}
	}
	return len(text)
}

// commentLength measures the comment that text starts with, up to the line's end.
func commentLength(text []byte) int {
	if text[0] != '#' && !bytes.HasPrefix(text, []byte("//")) {
		return 0
	}
	line, _, _ := bytes.Cut(text, []byte("\n"))
	return len(line)
}

// skipBlank returns the first offset from at on that is neither space nor in a comment.
func skipBlank(text []byte, at int) int {
	for at < len(text) {
		switch text[at] {
		case ' ', '\t', '\r', '\n':
			at++
		default:
			length := commentLength(text[at:])
			if length == 0 {
				return at
			}
			at += length
		}
	}
	return at
}
