package textfile

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDecode(t *testing.T) {
	for data, want := range map[string]string{
		"a\r\nb\r\n":                  "a\r\nb\r\n",
		"\ufeffa\n":                   "a\n",
		"\xff\xfea\x00\n\x00\xe9\x00": "a\né",
		"\xfe\xff\x00a":               "a",
	} {
		got, err := Decode([]byte(data))
		assert.NoError(t, err, "%q", data)
		assert.Equal(t, want, string(got), "%q", data)
	}
}

func TestStrictJSON(t *testing.T) {
	const quoted = `{"a": "NaN, ] // # \" ,}", "b": [-1, "\\"]}`
	for text, want := range map[string]string{
		quoted:                          quoted,
		`[NaN,-Infinity, Infinity]`:     `["NaN","-Infinity", "Infinity"]`,
		"// \"\n{\"a\": [1,],\n}":       "    \n{\"a\": [1 ] \n}",
		`[1 / 2, Nan, "unfinished, ] \`: `[1 / 2, Nan, "unfinished, ] \`,
	} {
		assert.Equal(t, want, string(StrictJSON([]byte(text))))
	}
}
