package textfile

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDecode(t *testing.T) {
	for data, want := range map[string]string{
		"a\r\nb\r\n":                    "a\r\nb\r\n",
		mark + "a\rb\r\n\x1a":           "a\nb\n",
		"\xff\xfea\x00\n\x00\xe9\x00":   "a\né",
		"\xfe\xff\x00a":                 "a",
		"\n```csv\r\na\r\nb\r\n```\n\n": "\n\na\r\nb\r\n",
		"a\n```\n":                      "a\n```\n",
		"```":                           "",
	} {
		got, ok := Decode([]byte(data))
		assert.True(t, ok, "%q", data)
		assert.Equal(t, want, string(got), "%q", data)
	}
	_, ok := Decode([]byte("a\x00b"))
	assert.False(t, ok)
}

func TestStrictJSON(t *testing.T) {
	const quoted = `{"a": "NaN, ] // # \" ,}", "b": [-1, "\\"]}`
	for text, want := range map[string]string{
		quoted:                          quoted,
		`[NaN,-Infinity, Infinity]`:     `["NaN","-Infinity", "Infinity"]`,
		"// a \"\n{\"a\": [1,], # b\n}": "\n{\"a\": [1 ]  \n}",
		"[1, // 2]\n3]":                 "[1, \n3]",
		`[1 / 2, Nan, "unfinished, ] \`: `[1 / 2, Nan, "unfinished, ] \`,
		"# nothing else":                "",
	} {
		assert.Equal(t, want, string(StrictJSON([]byte(text))))
	}
}
