// Package textfile reads a file of bounded size, decodes it as text, and turns the loose JSON that people and
// Python write into standard JSON. Lines keep their numbers, so that errors can name them.
package textfile

import (
	"bytes"
	"cmp"
	"io"
	"os"

	"github.com/tidwall/jsonc"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns a file's bytes, or tooLarge if there are more than limit. Other errors are of type *fs.PathError.
func Read(path string, limit int64, tooLarge error) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil || info.Size() > limit {
		return nil, cmp.Or(err, tooLarge)
	}
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	size, err := data.ReadFrom(io.LimitReader(file, limit+1)) // a pipe has no size to check
	if size > limit {
		return nil, tooLarge
	}
	return data.Bytes(), err
}

// Decode reads UTF-8, or the UTF-16 that a byte-order mark announces, and drops the mark.
func Decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// StrictJSON blanks out comments and trailing commas, and puts quotes around the
// NaN and Infinity that Python writes, as it does in Nemotron's configuration.
// It overwrites text.
func StrictJSON(text []byte) []byte {
	text = jsonc.ToJSONInPlace(text)
	var quoted []byte
	copied, inString := 0, false
	for at := 0; at < len(text); at++ {
		switch b := text[at]; {
		case b == '\\':
			at++
		case b == '"':
			inString = !inString
		case !inString && (b == 'N' || b == 'I' || b == '-'):
			for _, word := range [...]string{"NaN", "Infinity", "-Infinity"} {
				if bytes.HasPrefix(text[at:], []byte(word)) {
					quoted = append(append(quoted, text[copied:at]...), `"`+word+`"`...)
					copied = at + len(word)
					at = copied - 1
				}
			}
		}
	}
	if copied == 0 {
		return text
	}
	return append(quoted, text[copied:]...)
}
