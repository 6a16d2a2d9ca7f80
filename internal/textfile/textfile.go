// Package textfile undoes what editors, Windows, Python and pasting do to a text
// file. Lines keep their numbers, so that errors can name them.
package textfile

import (
	"bytes"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	mark  = "\ufeff" // of byte order
	fence = "```"
)

var openingFence = regexp.MustCompile(`^\s*?(` + fence + `.*)`)

// Decode returns UTF-8 whose lines end in LF or CRLF, with no byte-order mark and
// no Markdown fence around it. It reports false for what is not text.
func Decode(data []byte) (text []byte, ok bool) {
	var err error
	text = bytes.TrimPrefix(data, []byte(mark))
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return nil, false
	}
	text = bytes.TrimRight(text, "\x1a") // the end-of-file mark of DOS
	if bytes.IndexByte(bytes.TrimSpace(text), '\n') < 0 {
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	if joint := []byte("\n" + mark); bytes.Contains(text, joint) { // files joined end to end each bring their own
		text = bytes.ReplaceAll(text, joint, []byte("\n"))
	}
	if at := openingFence.FindSubmatchIndex(text); at != nil {
		inside := bytes.TrimSuffix(bytes.TrimRight(text[at[3]:], " \t\r\n"), []byte(fence))
		text = append(bytes.Clone(text[:at[2]]), inside...)
	}
	return text, true
}
