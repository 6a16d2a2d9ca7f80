package proxy

import (
	"io"
	"strings"
)

// output passes on what a proxy process prints, UCX's messages included, and keeps the end of it for an error.
type output struct {
	to   io.Writer
	tail []byte
}

// Write never fails, since the proxy would then lose its pipe.
func (o *output) Write(text []byte) (int, error) {
	const mostTailBytes = 16 << 10
	_, _ = o.to.Write(text)
	o.tail = append(o.tail, text...)
	o.tail = o.tail[max(0, len(o.tail)-mostTailBytes):]
	return len(text), nil
}

func (o *output) String() string { return strings.TrimSpace(string(o.tail)) }
